"""No stop, failure or second run loses work, or mixes two trainings up."""

import signal
import subprocess

import pytest

import attnserve
from attnserve._runtime.model_file import SUMMARIES_KEY, metadata_in, with_metadata
from attnserve._train import split
from attnserve.export import _export
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.trainer import Trainer
from tests.helpers import refusal, run, succeeds, tickets, write_csv
from tests.servers import PROGRAM, started, wait_until


@pytest.fixture
def command(tmp_path):
    data = write_csv(tmp_path / "data.csv", tickets(45))
    return ["train", data, "--epochs", 2, "--out", tmp_path / "m.onnx"]


@pytest.fixture
def epochs(monkeypatch):
    """Counts those that are begun, and is interrupted in the one numbered `stop`."""
    train_epoch = Trainer.train_epoch

    def counted(trainer, on_tokens):
        counted.begun += 1
        if counted.begun == counted.stop:
            raise KeyboardInterrupt
        train_epoch(trainer, on_tokens)

    counted.begun = counted.stop = 0
    monkeypatch.setattr(Trainer, "train_epoch", counted)
    return counted


def contents(folder):
    finished = [folder / "m.onnx", *(folder / "m.checkpoint").glob("*.*")]
    return {path: path.read_bytes() for path in finished}


@pytest.mark.parametrize(("stop", "flags"), [(2, []), (6, ["--resume"]), (11, [])])
def test_the_same_command_goes_on_to_the_same_model(command, epochs, tmp_path, stop, flags):
    succeeds(*command)
    unbroken, needed = contents(tmp_path), epochs.begun
    epochs.begun, epochs.stop = 0, stop
    assert "same command goes on" in run(*command).err
    assert contents(tmp_path) == unbroken
    (tmp_path / "m.onnx").unlink()
    assert "Going on" in succeeds(*command, *flags).err
    assert contents(tmp_path) == unbroken
    assert epochs.begun == needed + 1, "no finished epoch is trained again"
    assert not (tmp_path / "m.checkpoint" / "unfinished").exists()


def test_another_command_neither_uses_nor_deletes_an_interrupted_run(command, epochs):
    assert "no run was stopped" in refusal(*command, "--resume")
    epochs.stop = 4
    assert run(*command).status == 130
    assert "other data or options" in refusal(*command, "--resume", "--seed", 5)
    assert "is kept in" in succeeds(*command, "--seed", 5).err
    assert "Going on" in succeeds(*command, "--resume").err


def test_other_folds_of_the_same_rows_resume_nothing(command, epochs, tmp_path, monkeypatch):
    write_csv(tmp_path / "data.csv", [*tickets(45), ("all alone", "lone")])
    (classes := tmp_path / "classes.txt").write_text("billing\nlogin\nshipping\nlone\n")
    succeeds(*command, "--classes", classes)
    unbroken = contents(tmp_path)
    epochs.begun, epochs.stop = 0, 6
    assert run(*command).status == 130
    assert "Starting anew" in succeeds(*command, "--classes", classes).err
    assert contents(tmp_path) == unbroken
    # And whatever else may one day choose the folds.
    folds, epochs.begun, epochs.stop = split.stratified_folds, 0, 0
    monkeypatch.setattr(split, "stratified_folds", lambda x, n, _, all: folds(x, n, 7, all))
    assert "Going on" in succeeds(*command).err
    assert epochs.begun > 10


def test_a_second_run_is_refused_and_a_killed_one_harms_and_blocks_nothing(command, tmp_path):
    succeeds(*command)
    before = contents(tmp_path)
    with started([*PROGRAM, *command, "--epochs", 9999], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: list(tmp_path.rglob("run-*.safetensors")))
        for flags in ([], ["--epochs", 9999]):
            assert "Another run is at work" in refusal(*command, *flags)
        process.send_signal(signal.SIGKILL)
    assert contents(tmp_path) == before
    succeeds(*command)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "data.csv",
        "m.checkpoint",
        "m.onnx",
    ]


def test_a_failed_export_loses_neither_the_old_pair_nor_the_training(
    command, epochs, tmp_path, monkeypatch
):
    succeeds(*command, "--seed", 1)
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(_export, "parity_failure", lambda *_: "the scores differ")
        message = refusal(*command)
    assert contents(tmp_path) == before
    [kept] = tmp_path.glob("m.checkpoint/unfinished/*/checkpoint")
    assert f"saved in {kept}" in message
    succeeds("export", kept, "--out", tmp_path / "rescued.onnx")
    epochs.begun = 0
    succeeds(*command)
    assert epochs.begun == 0
    # Only `train` has the rows from which to add the summaries for `teach`.
    whole, rescued = ((tmp_path / name).read_bytes() for name in ("m.onnx", "rescued.onnx"))
    assert with_metadata(rescued, {SUMMARIES_KEY: metadata_in(whole)[SUMMARIES_KEY]}) == whole


def test_a_model_is_not_replaced_without_its_checkpoint(command, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    succeeds(*command)
    before = contents(tmp_path)
    monkeypatch.setattr(Checkpoint, "save", full)
    assert "No space" in refusal(*command, "--seed", 1)
    assert contents(tmp_path) == before


def test_damaged_state_is_named(command, epochs, tmp_path):
    epochs.stop = 4
    run(*command)
    for path in sorted(tmp_path.glob("m.checkpoint/unfinished/*/*"), reverse=True):
        path.write_bytes(b"damaged")
        assert f"Cannot go on from {path}" in refusal(*command)
        path.unlink()
    succeeds(*command)
    assert attnserve.load(tmp_path / "m.onnx").classify("my parcel").label == "shipping"
