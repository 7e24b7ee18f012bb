import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import attnserve
from tests.servers import PATIENCE, assert_error, metric, post, recorded, started, wait_until
from tests.stand_in import standing_in

# The host has a lifespan and a middleware of its own, and is told nothing of ours.
HOST = """
import contextlib, attnserve, fastapi
service = attnserve.create_app({model!r}, record="record", max_wait=300, **{settings!r})
app = fastapi.FastAPI(lifespan=lambda _: contextlib.nullcontext())
app.middleware("http")(lambda request, call_next: call_next(request))
app.mount("/tickets", service)
"""


@contextmanager
def hosted(folder, name, model, **settings):
    (folder / "host.py").write_text(HOST.format(model=str(model), settings=settings))
    command, log = [sys.executable, "-m", "uvicorn", f"host:{name}", "--port", 0], folder / "log"
    with log.open("wb") as file, started(command, cwd=folder, stdout=file, stderr=file) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"running on (\S+)", log.read_text())

        url = wait_until(address)[1] + "/tickets" * (name == "app")
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
            yield client
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize("name", ["service", "app"])
def test_it_batches_and_loses_no_record_when_its_server_stops(trained, tmp_path, name):
    def slowly(*_):
        time.sleep(0.5)
        return {"label": "login"}

    with standing_in(slowly) as llm:
        settings = {"llm": llm.url, "llm_model": "some", "llm_sample": 1}
        with hosted(tmp_path, name, trained / "rnn.onnx", **settings) as client:
            assert client.get("/readyz").status_code == 200
            assert client.get("/explorer/main.js").status_code == 200
            body = {"text": "my parcel " * 200, "min_score": 0, "record": False}
            with ThreadPoolExecutor(32) as callers:
                replies = list(callers.map(lambda _: post(client, **body).json(), range(128)))
            assert {reply["label"] for reply in replies if not reply.get("answered_by")} <= {
                "shipping"
            }
            windows = [metric(client, f"batch_windows_{x}") for x in ("sum", "count")]
            assert windows[0] > 2 * windows[1]  # each text has two
            assert post(client, text="please refund my invoice today").json()["label"] == "billing"
    [row] = recorded(tmp_path / "record")
    assert (row["predicted_label"], row["label"]) == ("billing", "login")


def test_a_model_from_memory_under_a_client_with_a_loop_for_each_request(trained):
    host = FastAPI()
    host.mount("/m", attnserve.create_app(attnserve.load(trained / "mixed.onnx"), "imdb-rnn"))
    client = TestClient(host, "http://testserver/m")
    for _ in range(2):
        assert post(client, text="my parcel").json()["model"] == "mixed"
    assert metric(client, "predictions_total") == 2
    assert client.get("/openapi.json").json()["servers"] == [{"url": "/m"}]
    assert_error(client.get("/nothing"), 404, "unknown_route")


@pytest.mark.parametrize(
    ("settings", "status"), [({}, 401), ({"no_api_key": True}, 200), ({"api_key": "k"}, 200)]
)
def test_beyond_loopback_ones_own_model_needs_a_key(trained, settings, status):
    app = attnserve.create_app(trained / "rnn.onnx", **settings)
    # This client opens no socket. The address is only what the app is told.
    with TestClient(app, "http://192.0.2.1", headers={"Authorization": "Bearer k"}) as client:
        assert post(client, text="refund").status_code == status


@pytest.mark.parametrize(
    ("models", "settings", "cause"),
    [
        (["imdb-rnn"], {"max_text": 3}, "Did you mean 'max_texts'"),
        (["imdb-rnn"], {"max_texts": 0}, "`max_texts`"),
        (["imdb-rnn"], {"llm_model": "x"}, "`llm_model` needs `llm`"),
        (["imdb-rnn"], {"examples": "my file.csv"}, "no file 'my file.csv'"),
        ([["imdb-rnn"]], {}, "Each model must be"),
        (["absent.onnx"], {}, "absent.onnx"),
    ],
)
def test_a_mistake_shows_at_once(models, settings, cause):
    with pytest.raises(attnserve.AttnserveError, match=cause):
        attnserve.create_app(*models, **settings)
