"""Every route with a model on a base, and the bounds that its cost needs."""

import json
import shutil

import pytest

import attnserve
from attnserve.service._routes.v2_tensors import EXAMPLE
from tests.helpers import about, succeeds, tickets, write_csv
from tests.servers import assert_error, post, serving, wait_until

TEXT = "my [SEP] parcels, 快递 not today"


def test_it_is_swapped_in_for_a_small_model_and_answers_on_every_route(
    trained, on_a_base, tmp_path
):
    model = attnserve.load(on_a_base / "base-mixed.onnx")
    shutil.copy(trained / "rnn.onnx", served := tmp_path / "base-mixed.onnx")
    with serving(tmp_path, "--watch-seconds", 0.05) as server:
        shutil.copy(on_a_base / "base-mixed.onnx", served)
        wait_until(lambda: post(server, text="a").json()["version"] == model.version)
        asked = {"occlusion": True, "matrices": True}
        reply = server.post("/explain", json={"text": TEXT, **asked}).json()
        assert reply == about(model.explain(TEXT, **asked).to_dict())
        assert server.post("/hf/base-mixed", json={"inputs": TEXT}).json()[0][0] == {
            "label": reply["label"],
            "score": pytest.approx(reply["score"], abs=1e-4),
        }
        assert server.post("/v2/models/base-mixed/infer", json=EXAMPLE).is_success
        assert server.get("/models/base-mixed").json()["architecture"]["base"]["name"] == "tiny"
        assert server.get("/models/base-mixed").json()["precision"] == "int8"


def test_bulk_and_the_report(on_a_base, tmp_path):
    path, data = on_a_base / "base-rnn.onnx", write_csv(tmp_path / "d.csv", tickets(12))
    lines = succeeds("classify", path, "--input", data, "--evidence", 2).out.splitlines()
    expected = attnserve.load(path).classify_many([text for text, _ in tickets(12)])
    assert [json.loads(line)["predicted_label"] for line in lines] == [r.label for r in expected]
    succeeds("evaluate", path, data, "--explanations", "--report", tmp_path / "report.html")
    assert "shipping" in (tmp_path / "report.html").read_text()


@pytest.mark.anyio
async def test_subwords_count_towards_what_could_never_finish(running, on_a_base, tmp_path):
    shutil.copy(on_a_base / "base-rnn.onnx", tmp_path / "rnn.onnx")
    async with running(tmp_path, pace=0.01, timeout=100) as bench:
        assert_error(await bench.post("unknowable " * 2000), 413, "too_much_work")
        assert bench.batches == []
        assert (await bench.post("my " * 2000)).status_code == 200
