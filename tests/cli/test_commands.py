import json
import subprocess
import sys

import pytest

import attnserve
from attnserve._cli.main import app
from tests.helpers import refusal, succeeds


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


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["classify", "imdb", "hi"], "built-in name: imdb-rnn"),
        (["classify", "imdb-rnn", " "], "text is blank"),
        (["classify", "imdb-rnn", "hi", "--target", "meh"], "'negative', 'positive'"),
        (["classify", "imdb-rnn", "hi", "--top-k", 0], "Error: --top-k must be"),
        (["classify", "imdb-rnn", "hi", "--versus", "meh"], "Error: --versus 'meh' is not"),
        (["explain", "imdb-rnn", "hi", "--phrases", 0], "Error: --phrases must be"),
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
