"""Changing the files of a running server."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import attnserve
from attnserve._runtime.session import Runtime
from attnserve.export._export import export
from attnserve.service._engine.registry import Registry
from attnserve.service._engine.sources import Sources
from tests.helpers import linux_only, random_checkpoint, refusal, with_labels
from tests.servers import assert_error, logged, metric, post, serving, wait_until


@pytest.fixture(scope="module")
def versions(trained, tmp_path_factory):
    """Two models with no label in common."""
    checkpoint, other = random_checkpoint(), tmp_path_factory.mktemp("other") / "other.onnx"
    export(replace(checkpoint, card=with_labels(checkpoint.card, ["x", "y", "z"])), other)
    return [(path, attnserve.load(path)) for path in (trained / "rnn.onnx", other)]


def served_version(server, name="tickets"):
    return server.get(f"/models/{name}").json().get("version")


def test_files_that_are_added_broken_mended_and_removed(versions, tmp_path):
    (old_file, old), (new_file, new) = versions
    shutil.copy(old_file, tickets := tmp_path / "tickets.onnx")
    with serving(tmp_path, "--watch-seconds", 0.05) as server:
        tickets.write_bytes(new_file.read_bytes()[:5000])
        wait_until(lambda: "truncated" in str(server.get("/models/tickets").json()["load_error"]))
        assert post(server, text="refund").json()["version"] == old.version
        assert list(server.get("/models").json()["load_errors"]) == ["tickets"]
        assert metric(server, "model_load_failed", model="tickets") == 1
        assert "still serves" in logged(server, "model_load_failed")[0]["message"]

        shutil.copy(new_file, tickets)
        shutil.copy(old_file, tmp_path / "added.onnx")
        wait_until(
            lambda: served_version(server) == new.version and served_version(server, "added")
        )
        assert metric(server, "model_load_failed") == 0

        tickets.unlink()
        wait_until(lambda: not served_version(server))
        # The default is fixed at start: a ticket never gets another model's answer.
        assert_error(post(server, text="refund"), 404, "unknown_model", "'added'")
        (tmp_path / "added.onnx").unlink()
        wait_until(lambda: server.get("/readyz").status_code == 503)


def test_twenty_link_swaps_under_load_lose_and_mix_nothing(versions, tmp_path):
    def swap(number):
        """As Kubernetes updates a mounted volume."""
        (folder := tmp_path / f"..{number}").mkdir()
        shutil.copy(versions[number % 2][0], folder / "tickets.onnx")
        (tmp_path / "..next").symlink_to(folder.name)
        (tmp_path / "..next").replace(tmp_path / "..data")
        shutil.rmtree(tmp_path / f"..{number - 1}", ignore_errors=True)

    swap(0)
    (tmp_path / "tickets.onnx").symlink_to("..data/tickets.onnx")
    texts, done = ["my refund", "my parcel " * 300], threading.Event()
    expected = {m.version: [r.label for r in m.classify_many(texts)] for _, m in versions}

    def load(server):
        seen = set()
        while not done.is_set():
            reply = post(server, texts=texts).raise_for_status().json()
            assert [result["label"] for result in reply["results"]] == expected[reply["version"]]
            seen.add(reply["version"])
        return seen

    with serving(tmp_path, "--watch-seconds", 0.02) as server, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(load, server) for _ in range(4)]
        try:
            for number in range(1, 21):
                swap(number)
                wanted = versions[number % 2][1].version
                wait_until(lambda wanted=wanted: served_version(server) == wanted)
        finally:
            done.set()
        assert all(caller.result() == set(expected) for caller in callers)


def test_a_moments_absence_and_a_clash_of_names_leave_the_model_serving(versions, tmp_path):
    (old_file, old), (new_file, _) = versions
    first, second = (tmp_path / name for name in "ab")
    for folder in (first, second):
        folder.mkdir()
    shutil.copy(old_file, first / "m.onnx")
    registry = Registry(Sources([first, second], "m"), Runtime())
    (first / "m.onnx").rename(tmp_path / "away")
    registry.refresh()
    assert registry.get("m").version == old.version
    (tmp_path / "away").rename(first / "m.onnx")
    shutil.copy(new_file, second / "m.onnx")
    registry.refresh()
    assert registry.get("m").version == old.version
    assert "Two models" in registry.errors["m"]


@linux_only
def test_a_replacement_keeps_the_default_model_and_reports_a_damaged_file(versions, tmp_path):
    (old_file, old), (new_file, _) = versions
    shutil.copy(old_file, tmp_path / "tickets.onnx")
    with serving(tmp_path, "--workers", 2, "--watch-seconds", 0) as server:
        shutil.copy(new_file, tmp_path / "added.onnx")
        (tmp_path / "broken.onnx").write_bytes(new_file.read_bytes()[:5000])
        for record in logged(server, "model_loaded"):
            os.kill(record["pid"], signal.SIGKILL)
        wait_until(lambda: len(logged(server, "model_load_failed")) == 2)
        assert post(server, text="refund").json()["version"] == old.version
        listing = server.get("/models").json()
        assert [model["name"] for model in listing["models"]] == ["added", "tickets"]
        assert "truncated" in listing["load_errors"]["broken"]


@linux_only
def test_names_that_are_not_utf_8_are_a_load_error(versions, tmp_path):
    (folder := tmp_path / os.fsdecode(b"mod\xe8les")).mkdir()
    shutil.copy(versions[0][0], folder / "tickets.onnx")
    with serving(folder, "--watch-seconds", 0.05) as server:
        shutil.copy(versions[0][0], folder / os.fsdecode(b"caf\xe9.onnx"))
        [error] = wait_until(lambda: server.get("/models").json()["load_errors"]).values()
        assert "not UTF-8" in error
        assert metric(server, "model_load_failed") == 1
    assert "not UTF-8" in refusal("serve", folder)
