"""Whatever is being written when room runs out, the error names it, and nothing is left of it."""

import gzip
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tests.helpers import csv_text, linux_only, refusal, tickets, write_csv
from tests.servers import PROGRAM

pytestmark = linux_only


@contextmanager
def room_for(size):
    """A limit on each file's size fails a write as a full disk does: with no file's name."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # some Pythons would cache half a module
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(
            ("classify {model} --input {data} --output {out}", f"out.{kind}")
            for kind in ("csv", "csv.gz", "jsonl", "parquet")
        ),
        ("evaluate {model} {data} --report {out}", "out.html"),
        ("export {checkpoint} --out {out}", "out.onnx"),
        ("train {data} --out {out}", "out.onnx"),
    ],
)
def test_an_output_is_named(command, name, trained, tmp_path):
    paths = {"model": "rnn.onnx", "data": "train.csv", "checkpoint": "rnn.checkpoint"}
    paths = {key: trained / file for key, file in paths.items()} | {"out": tmp_path / name}
    with room_for(1000):
        message = refusal(*(word.format(**paths) for word in command.split()))
    named = r"out.checkpoint/unfinished/\w+/run-[\w-]+.safetensors" if "train" in command else name
    assert re.search(f"Error: {re.escape(str(tmp_path))}/{named}: File too large", message)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_temporary_copy_of_an_input_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    content = csv_text(tickets(400)).encode()
    (packed := tmp_path / "d.csv.gz").write_bytes(gzip.compress(content))
    with room_for(1000):
        messages = [refusal("inspect", packed), refusal("inspect", "-", stdin=content)]
    assert all(f"Error: {tmp_path}/.attnserve." in message for message in messages)


@pytest.mark.parametrize("words", [["a refund"], ["a refund", "--json"], ["--input", "in.csv"]])
def test_standard_output_is_named(words, trained, tmp_path):
    words = [write_csv(tmp_path / w, tickets(3)) if w == "in.csv" else w for w in words]
    with Path("/dev/full").open("wb") as full:
        command = [*PROGRAM, "classify", trained / "rnn.onnx", *words]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert result.stderr.endswith("Error: standard output: No space left on device.\n")
    assert "Wrote" not in result.stderr
