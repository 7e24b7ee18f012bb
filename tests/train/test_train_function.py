"""`attnserve.train`, as a Python user calls it."""

import inspect
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pandas
import pytest
import typer.main

import attnserve
from attnserve._cli.main import app
from attnserve._system.reporter import Reporter
from attnserve._train import fit
from attnserve._train.options import Arch
from attnserve.models._architectures import ARCHITECTURES
from attnserve.models._hyperparameters import FineTuning
from tests.helpers import ROOT, linux_only, succeeds, tickets, write_csv
from tests.servers import PATIENCE

ROWS, DEV = tickets(90), tickets(30, seed=1)


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)


def test_a_file_a_data_frame_and_pairs_give_the_model_that_the_command_gives(tmp_path):
    data, dev = write_csv(tmp_path / "d.csv", ROWS), write_csv(tmp_path / "dev.csv", DEV)
    succeeds("train", data, "--dev", dev, "--out", tmp_path / "command.onnx", "--epochs", 2)
    frame = pandas.DataFrame(ROWS, columns=["text", "label"]).assign(id=range(len(ROWS)))
    for rows in (str(data), frame, iter(ROWS), np.array(ROWS)):
        model = attnserve.train(rows, out=tmp_path / "m.onnx", dev=DEV, epochs=np.int64(2))
        assert model.path.read_bytes() == (tmp_path / "command.onnx").read_bytes()


def test_the_result_is_a_model_with_its_verdict_and_warnings(tmp_path, caplog):
    steps = []
    caplog.set_level(logging.INFO)
    model = attnserve.train(
        [*ROWS, ("no label", None)], tmp_path / "m.onnx", progress=lambda *step: steps.append(step)
    )
    assert isinstance(model, attnserve.Model)
    assert model.classify("my parcel").label == "shipping"
    verdict = pickle.loads(pickle.dumps(model)).verdict
    assert (verdict.method, verdict.rows) == ("cross-validation", 90)
    assert verdict.accuracy_interval[0] < verdict.accuracy > verdict.majority.accuracy
    card = json.loads((model.checkpoint / "model.json").read_bytes())["card"]
    stored = card["heads"][0]["scores"]
    assert stored == verdict.to_dict()
    assert any("without a label: 1, first at row 91" in text for text in model.warnings)
    assert [r.message for r in caplog.records if r.levelname == "WARNING"] == model.warnings
    assert "Read 90 rows with 3 labels" in caplog.text
    assert [steps.pop(), steps.pop()] == [
        ("Encoding the texts", 1),
        ("Exporting and verifying", None),
    ]
    shares = [share for step, share in steps if step != "Scoring TF-IDF"]
    assert (steps[0][0], shares[-1], shares) == ("Run 1 of 6, epoch 1 of 15", 1, sorted(shares))


def test_a_data_frame_gets_a_files_column_choice_and_checks(tmp_path):
    texts, labels = zip(*ROWS, strict=True)
    codes = pandas.array([len(label) for label in labels], "Int64")
    codes[0] = pandas.NA
    frame = pandas.DataFrame({"Opened": pandas.Timestamp(2024, 5, 1), "Body": texts, "Team": codes})
    frame.loc[1, "Body"] = np.nan
    model = attnserve.train(frame, tmp_path / "m.onnx", dev=frame[60:], epochs=1)
    assert model.labels == ("5", "7", "8")
    assert any("without a label: 1, first at row 1." in text for text in model.warnings)
    assert "Skipped 1 row which has no text (row 2)." in model.warnings
    with pytest.raises(attnserve.AttnserveError, match="There is no column 'Note'"):
        attnserve.train(frame, tmp_path / "m.onnx", text_column=["Body", "Note"])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"data": None}, "a path, a DataFrame or"),
        ({"data": {"a text": "a label"}}, "a path, a DataFrame or"),
        ({"data": ["ab", "cd"]}, "Row 1 must be a .text, label. pair"),
        ({"data": []}, "no rows"),
        ({"data": "absent.csv"}, "absent.csv: No such file"),
        ({"out": 3}, "must be a path"),
        ({"out": "model.bin"}, "must end in .onnx"),
        ({"epochs": 0}, "epochs must be a whole number of at least 1, not 0"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"hidden_size": "8"}, "hidden_size must be a whole number from 1 to 1,024, not '8'"),
        ({"layers": True}, "layers must be a whole number"),
        ({"seed": -1}, "seed must be"),
        ({"arch": "bert"}, "'textrnn-att' or 'mixed-attention'"),
        ({"arch": "mixed-attention", "layers": 2}, "`layers` with `arch='textrnn-att'`"),
        ({"cell": ["gru"]}, "cell must be"),
        ({"device": "gpu"}, "device must be"),
        ({"resume": "no"}, "resume must be True or False"),
        ({"header": 0}, "header must be"),
        ({"label_column": 1.5}, "label_column must be"),
        ({"dev": DEV, "group_column": "x"}, "no training rows are held out"),
        ({"progress": True}, "progress must be a function"),
    ],
)
def test_a_mistake_names_its_cause_and_writes_nothing(changes, reason, tmp_path):
    with pytest.raises(attnserve.AttnserveError, match=reason):
        attnserve.train(**{"data": ROWS, "out": tmp_path / "m.onnx"} | changes)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "function", ["train", "audit", "evaluate", "calibrate", "teach", "suggest"]
)
def test_a_functions_keywords_are_its_commands_flags(function):
    flags = {flag.name for flag in typer.main.get_command(app).commands[function].params}
    keywords = set(inspect.signature(getattr(attnserve, function)).parameters)
    assert flags - keywords <= {"as_json", "details"}
    assert keywords - flags <= {"progress", "multi_label", "label_column"}


def test_python_caps_the_kernel_caches_as_the_command_does(tmp_path, monkeypatch):
    names, seen = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), set()
    for name in names:
        monkeypatch.delenv(name, raising=False)
    options = {"dev": DEV, "epochs": 1, "progress": lambda *_: seen.update(map(os.getenv, names))}
    attnserve.train(ROWS, tmp_path / "m.onnx", **options)
    assert seen == {"32"}


def test_every_architecture_can_be_asked_for():
    assert get_args(Arch) == tuple(ARCHITECTURES)


def test_training_prints_nothing_and_leaves_torch_as_it_was(tmp_path):
    code = """
import os, random, sys, numpy, torch, attnserve
import rich.style, sklearn.svm  # whose imports draw a random number, and set variables
from tests.helpers import tickets
torch.set_num_threads(7)
torch.set_default_dtype(torch.float64)
def state():
    return [
        torch.get_num_threads(), torch.get_default_dtype(), torch.get_rng_state().tolist(),
        torch.are_deterministic_algorithms_enabled(), torch.is_grad_enabled(), dict(os.environ),
        random.getstate(), numpy.random.get_state()[1].tolist(),
    ]
with torch.no_grad():
    before = state()
    model = attnserve.train(tickets(40) * 2, sys.argv[1], epochs=1)
    assert state() == before and model.warnings
# Enough numbers for every helper thread to get some.
denormal = torch.from_numpy(numpy.full(10**6, 1e-39, numpy.float32))
assert (denormal * 1.5).numpy().view("int32").all()
"""
    result = python(code, tmp_path / "m.onnx")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_importing_is_light_and_a_missing_extra_is_named(tmp_path):
    code = """
import sys, attnserve
print({"torch", "onnx", "pandas", "jinja2", "rich", "typer"} & set(sys.modules))
sys.modules["torch"] = None
try:
    attnserve.train([("a", "x"), ("b", "y")], sys.argv[1])
except attnserve.AttnserveError as error:
    print(error.code, error)
"""
    printed = python(code, tmp_path / "m.onnx").stdout
    assert printed.startswith("set()\nmissing_extra This needs torch")
    assert "pip install '.[train]'" in printed


@linux_only
def test_ctrl_c_ends_the_training_thread(tmp_path):
    interrupts = iter([signal.SIGINT])

    def interrupt(step, share):
        for number in interrupts:
            signal.pthread_kill(threading.main_thread().ident, number)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            attnserve.train(ROWS, tmp_path / "m.onnx", epochs=10**6, progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not [thread for thread in threading.enumerate() if "training" in thread.name]


def test_slow_first_steps_on_few_rows_do_not_foretell_a_long_export(monkeypatch, caplog):
    clock = iter([0.0, 4.0])
    monkeypatch.setattr(fit, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    progress = fit._Progress(Reporter(), 1000, fit._HiddenWork(200, FineTuning.export_work, 3000))
    with caplog.at_level("INFO", "attnserve.notices"):
        progress.advance("Epoch 1", 1, 100)
        progress.advance("Epoch 1", 1, 100)
    assert "about 60 seconds more, or 3 minutes if" in caplog.text
