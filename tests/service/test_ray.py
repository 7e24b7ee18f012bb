"""On a local Ray cluster. Outside the usual run: install the `ray` extra, then `pytest -m ray`."""

import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from attnserve import AttnserveError
from tests.helpers import ROOT, succeeds, tickets, write_csv
from tests.servers import assert_error, post, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Makes Ray take loopback for this node's address, without looking for another.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        ray.init(
            "local",
            num_cpus=4,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=200 * 2**20,
            _node_ip_address="127.0.0.1",
        )
        yield ray
        ray.shutdown()


def living(kind):
    """Process ids of this cluster's actors, which Ray titles by their class."""
    processes = psutil.process_iter(["cmdline"])
    titled = {p for p in processes if re.match(f"ray::.*{kind}", "".join(p.info["cmdline"] or []))}
    return [p.pid for p in psutil.Process().children(recursive=True) if p in titled]


def test_serve_answers_as_one_process_does_and_outlives_a_replica(cluster, trained, server):
    from ray import serve

    from attnserve.service.ray_serve import application

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    try:
        based = ROOT / "tests" / "fixtures" / "format-2" / "textrnn-att.onnx"
        models = [str(trained), str(based)]
        arguments = {"models": models, "default_model": "rnn", "max_texts": 2}
        with pytest.raises(RuntimeError):
            serve.run(application(arguments))
        assert "without an API key" in str(serve.status())
        serve.run(application(arguments | {"no_api_key": True}))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as ray:
            tensor = {"name": "text", "datatype": "BYTES", "shape": [1], "data": ["my parcel"]}
            for path, body in {
                "/classify": {"texts": ["my refund", "快递 " * 400]},
                "/explain": {"text": "my refund", "model": "mixed", "matrices": True},
                "/hf/rnn": {"inputs": "locked"},
                "/v2/models/rnn/infer": {"inputs": [tensor]},
            }.items():
                reply = ray.post(path, json=body).raise_for_status()
                assert reply.json() == server.post(path, json=body).json()
            paths = [client.get("/openapi.json").json()["paths"] for client in (ray, server)]
            assert paths[0].keys() == paths[1].keys()
            assert_error(post(ray, texts=["a"] * 3), 413, "too_many_texts")
            assert post(ray, text="my parcel", model=based.stem).json()["label"] == "shipping"
            assert ray.get("/readyz").is_success
            assert_error(post(ray, text=" "), 422, "blank_text")

            [replica] = living("ServeReplica")
            os.kill(replica, signal.SIGKILL)
            wait_until(lambda: set(living("ServeReplica")) - {replica})
            wait_until(lambda: post(ray, text="refund").is_success)
    finally:
        serve.shutdown()


def test_shards_equal_one_process_although_a_worker_is_killed(cluster, trained, tmp_path):
    from attnserve.ray_data import classify_shards

    model, out = trained / "rnn.onnx", tmp_path / "out"
    shards = [
        write_csv(
            tmp_path / f"part-{shard}.csv",
            [(f"{shard}-{row}", text) for row, (text, _) in enumerate(tickets(40_000, shard))],
            ("id", "text"),
        )
        for shard in range(6)
    ]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(classify_shards, model, shards, out, workers=2)
        wait_until(lambda: len(list(out.glob(".*.tmp"))) == 2)  # both are mid-shard
        os.kill(living("_Worker")[0], signal.SIGKILL)
        written = running.result(300)
    assert list(written.values()) == [40_000] * 6
    assert sorted(out.iterdir()) == list(written)
    for shard, output in zip(shards, written, strict=True):
        alone = succeeds("classify", model, "--input", shard).out.splitlines()
        for got, want in zip(output.read_text().splitlines(), alone, strict=True):
            assert json.loads(got) == pytest.approx(json.loads(want), abs=1e-4)


def test_shards_get_the_answers_to_every_question(cluster, asking, tmp_path):
    from attnserve.ray_data import classify_shards

    model, shard = asking / "rnn.onnx", asking / "test.csv"
    [output] = classify_shards(model, [shard], tmp_path, evidence=1, question="urgency")
    alone = succeeds("classify", model, "--input", shard, "--evidence", 1, "--question", "urgency")
    assert output.read_text() == alone.out


def test_bad_shards_are_named(cluster, trained, tmp_path):
    from attnserve.ray_data import classify_shards

    good = write_csv(tmp_path / "good.csv", tickets(5))
    with pytest.raises(AttnserveError, match="is a shard"):
        classify_shards(trained / "rnn.onnx", [good], tmp_path, output_format="csv")
    with pytest.raises(AttnserveError, match=r"1 of 2 shards failed.*absent"):
        classify_shards(trained / "rnn.onnx", [good, tmp_path / "absent.csv"], tmp_path / "out")
    assert (tmp_path / "out" / "good.jsonl").exists()
