"""`serve --record`."""

import resource
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pandas
import pytest

import attnserve
from attnserve.service._engine import recorder
from attnserve.service._engine.record_files import RecordFiles
from tests.helpers import linux_only, read_csv, refusal, succeeds
from tests.servers import assert_error, logged, metric, post, recorded, serving, wait_until

ODD = 'my "invoice"\n\u2028发票 \x1b[2J'


def test_every_route_of_every_worker_is_recorded_and_it_reads_after_a_kill(trained, tmp_path):
    folder, began = tmp_path / "new" / "record", datetime.now(UTC)
    tensor = {"name": "text", "datatype": "BYTES", "shape": [1], "data": ["by v2"]}
    with serving(trained / "rnn.onnx", "--record", folder, "--workers", 2) as server:
        assert str(folder) in logged(server, "record")[0]["message"]
        reply = post(server, text=ODD, id="t-1").json()
        many = post(server, texts=["one parcel", "two"], ids=["a", ""]).json()["results"]
        assert [reply["id"], many[0]["id"], many[1]["id"]] == ["t-1", "a", ""]
        assert server.post("/explain", json={"text": "in depth", "id": "e"}).json()["id"] == "e"
        server.post("/v2/models/rnn/infer", json={"id": "v", "inputs": [tensor]})
        server.post("/hf/rnn", json={"inputs": "by hf"})
        server.post("/predict", json={"inputs": "by tei"})
        assert "id" not in post(server, text="a trial", record=False).json()
        assert_error(post(server, texts=["a", " "]), 422, "blank_text")
        with ThreadPoolExecutor(8) as callers:
            headers, texts = {"Connection": "close"}, [f"parcel {n}" for n in range(100)]
            list(
                callers.map(
                    lambda x: server.post("/classify", json={"text": x}, headers=headers), texts
                )
            )
        rows = {row["text"]: row for row in recorded(folder, 107)}
        wait_until(lambda: metric(server, "records_total") == 107)
        server.process.kill()
    ids = {ODD: "t-1", "one parcel": "a", "two": "", "in depth": "e", "by v2": "v"}
    assert {x: rows[x]["id"] for x in rows} == ids | dict.fromkeys(["by hf", "by tei", *texts])
    assert began <= datetime.fromisoformat(rows[ODD].pop("time")) <= datetime.now(UTC)
    assert rows[ODD] == {name: reply[name] for name in ("id", "model", "version")} | {
        "text": ODD,
        "predicted_label": reply["label"],
        "predicted_score": pytest.approx(reply["score"], abs=1e-6),
        "abstain": reply["abstain"],
        "familiarity": reply["familiarity"],
        "skip_reason": None,
    }
    modes = {path.stat().st_mode & 0o777 for path in folder.iterdir()}
    assert (folder.stat().st_mode & 0o777, modes) == (0o700, {0o600})

    with min(folder.iterdir()).open("ab") as file:
        file.write('{"time": "2030-01-01T00:00:00Z", "text": "cut 发'.encode()[:-1])
    again = succeeds(
        "classify", trained / "rnn.onnx", "--input", folder, "--output", tmp_path / "a.csv"
    )
    assert "Warning" not in again.err
    assert len(read_csv(tmp_path / "a.csv")) == 107
    for command in ("evaluate", "teach", "calibrate"):
        out = ["--out", tmp_path / "next.onnx"] * (command != "evaluate")
        assert "own answers are no labels" in refusal(command, trained / "rnn.onnx", folder, *out)


def test_ids_are_checked_and_given_back_without_a_record(server):
    assert post(server, text="a", id='é"').json()["id"] == 'é"'
    for body in (
        {"text": "a", "id": 7},
        {"text": "a", "id": "x" * 257},
        {"text": "a", "ids": ["1"]},
        {"texts": ["a"], "id": "1"},
        {"texts": ["a", "b"], "ids": ["1"]},
        {"texts": ["a"], "ids": []},
    ):
        assert_error(post(server, **body), 422, "invalid_field", "id")


def test_the_oldest_go_first_and_no_other_file_is_touched(tmp_path):
    (tmp_path / "mine.jsonl").write_bytes(b"x" * 9000)
    writers, line = [RecordFiles(tmp_path, 3200) for _ in range(2)], b"%019d\n"
    for number in range(1000):
        writers[number % 2].append(line % number)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 9000 + 3200
    kept = {int(x) for path in tmp_path.glob("2*") for x in path.read_bytes().split()}
    assert set(range(900, 1000)) <= kept <= set(range(700, 1000))
    assert (tmp_path / "mine.jsonl").stat().st_size == 9000
    shutil.rmtree(tmp_path)
    writers[0].append(line % 0)
    assert len(list(tmp_path.iterdir())) == 1


@linux_only
def test_a_full_disk_costs_records_and_no_request(trained, tmp_path):
    with serving(trained / "rnn.onnx", "--record", tmp_path, "--record-max-mb", 0.5) as server:
        post(server, text="first")
        recorded(tmp_path, 1)
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (5000, unlimited[1]))
        assert post(server, text="long " * 1500).is_success
        wait_until(lambda: metric(server, "records_lost_total", reason="disk_error") == 1)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        post(server, text="last")
    # A stop writes what is left.
    assert [row["text"] for row in recorded(tmp_path)] == ["first", "last"]
    assert all(path.read_bytes().endswith(b"\n") for path in tmp_path.iterdir())


@pytest.mark.anyio
async def test_a_disk_that_hangs_costs_records_and_no_request(running, tmp_path, monkeypatch):
    mended, real = threading.Event(), RecordFiles.append
    monkeypatch.setattr(RecordFiles, "append", lambda *given: mended.wait() and real(*given))
    monkeypatch.setattr(recorder, "_MAX_QUEUED_BYTES", 2000)
    async with running(record=tmp_path) as bench:
        assert all([(await bench.post(f"text {n}")).is_success for n in range(20)])
        scraped = (await bench.client.get("/metrics")).text
        mended.set()
    assert 0 < (kept := len(recorded(tmp_path))) < 10
    assert f'records_lost_total{{reason="slow_disk"}} {20 - kept}' in scraped


@pytest.mark.anyio
async def test_a_share_is_recorded(running, tmp_path):
    async with running(record=tmp_path, record_share=0.25) as bench:
        for _ in range(4):
            await bench.send("/classify", {"texts": ["a parcel"] * 250, "explain": False})
    assert 150 < len(recorded(tmp_path)) < 350


@pytest.mark.anyio
async def test_a_question_may_have_the_name_of_a_column_of_ours(running, tmp_path):
    rows = [(f"{kind} phone {n}", kind, "ab"[n % 2]) for n in range(20) for kind in ("pro", "mini")]
    data = pandas.DataFrame(rows, columns=["text", "Model", "time"])
    attnserve.train(data, tmp_path / "rnn.onnx", questions=["Model", "time"], epochs=1)
    async with running(tmp_path, record=tmp_path / "record") as bench:
        await bench.post("my pro phone")
    [row] = recorded(tmp_path / "record")
    assert (row["recorded_model"], row["text"]) == ("rnn", "my pro phone")
    assert not {"model", "time"} & row.keys()
    with pytest.raises(attnserve.AttnserveError):
        attnserve.evaluate(tmp_path / "rnn.onnx", tmp_path / "record")


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--record", __file__], "It is a file"),
        (["--record-share", 0.5], "needs --record"),
        (["--llm", "http://127.0.0.1:1/v1"], "needs --llm-model"),
        (["--llm-model", "some"], "needs --llm."),
        (["--llm", "127.0.0.1", "--llm-model", "some"], "must be an address"),
        (
            ["--llm", "http://127.0.0.1:1", "--llm-model", "a", "--llm-sample", 0.1],
            "needs --record",
        ),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(flags, mention):
    assert mention in refusal("serve", "--port", 0, *flags)
