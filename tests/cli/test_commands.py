import json
import subprocess
import sys

import numpy as np
import pytest

import attnserve
from attnserve._cli.main import app
from attnserve._evaluate.metrics import Predictions, report, wilson_interval
from tests.helpers import refusal, succeeds, tickets, write_csv


@pytest.mark.parametrize("command", [c.callback.__name__ for c in app.registered_commands])
def test_every_command_has_help_with_an_example(command):
    assert f"Example: attnserve {command}" in succeeds(command, "--help").out


def test_classify_prints_what_python_returns(trained):
    printed = succeeds("classify", trained / "rnn.onnx", "my parcel", "--json").out
    assert (
        json.loads(printed) == attnserve.load(trained / "rnn.onnx").classify("my parcel").to_dict()
    )


def test_text_stays_text_in_the_terminal(trained):
    shown = succeeds(
        "classify", trained / "rnn.onnx", "[red]parcel :smile: \x1b]0;x\x07\u202e a"
    ).out
    assert r"[red]parcel :smile: \x1b]0;x\x07\u202e a" in shown
    assert "\x1b" not in shown


def test_evaluate_names_unknown_labels_and_counts_them_as_mistakes(trained, tmp_path):
    rows = [(text, label.upper()) for text, label in tickets(45, seed=7)] + [
        ("hi all", "sales")
    ] * 5
    command = ["evaluate", trained / "rnn.onnx", write_csv(tmp_path / "d.csv", rows)]
    result = succeeds(*command, "--json")
    scores = json.loads(result.out)
    assert (scores["rows"], scores["accuracy"], scores["unknown_labels"]) == (50, 0.9, {"sales": 5})
    assert "does not know, and count as mistakes: 'sales'" in result.err
    shown = succeeds(*command).out
    for title in ("By class", "Most confused", "Calibration", "go to a person"):
        assert title in shown


def test_metrics_on_a_case_worked_out_on_paper():
    truth, predicted = np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 2])
    scores = report(Predictions(list("abc"), truth, predicted, np.array([0.9, 0.9, 0.9, 0.5, 0.5])))
    assert scores["accuracy"] == 0.6
    assert scores["macro_f1"] == pytest.approx((0.8 + 0.5 + 0) / 3)
    assert scores["ece"] == pytest.approx(0.6 * (0.9 - 2 / 3))
    assert scores["majority"] == {"label": "a", "accuracy": 0.6, "macro_f1": 0.375}
    assert scores["classes"][0] == {
        "label": "a",
        "rows": 3,
        "precision": 1,
        "recall": 2 / 3,
        "f1": 0.8,
    }
    assert {"label": "b", "predicted": "c", "rows": 1} in scores["confused"]
    assert {"threshold": 0.8, "answered": 0.6, "accuracy": 2 / 3} in scores["thresholds"]
    assert {"threshold": 0.99, "answered": 0, "accuracy": None} in scores["thresholds"]
    assert wilson_interval(8, 10) == pytest.approx([0.490, 0.943], abs=1e-3)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["classify", "imdb", "hi"], "built-in name: imdb-rnn"),
        (["classify", "imdb-rnn", " "], "text is blank"),
        (["classify", "imdb-rnn", "hi", "--target", "meh"], "'negative', 'positive'"),
        (["evaluate", "imdb-rnn", "absent.csv"], "absent.csv: No such file"),
        (["train", "absent.csv", "--out", "model.bin"], "must end in .onnx"),
        (["serve", "imdb-rnn", "imdb-rnn"], "Two models are named 'imdb-rnn'"),
        (["serve", "imdb-rnn", "--default-model", "other"], "No model named 'other'"),
    ],
)
def test_mistakes_name_their_cause(words, reason):
    assert reason in refusal(*words)


def test_cuda_is_really_used_or_refused():
    try:
        outcome = attnserve.load("imdb-rnn", device="cuda").device
    except attnserve.AttnserveError as error:
        outcome = error.code
    assert outcome in ("cuda", "no_cuda")


def test_a_missing_extra_is_named(trained, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from attnserve._cli.main import main; main()"
    words = ["train", trained / "train.csv", "--out", tmp_path / "m.onnx"]
    result = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert result.returncode == 2
    assert "pip install '.[train]'" in result.stderr
