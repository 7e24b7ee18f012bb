"""A real server process: stopping, faults, access, metrics and the log."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from attnserve import AttnserveError
from attnserve.service._engine.sources import check_access, find_sources
from attnserve.service._process.server import worker_plans
from attnserve.service._settings import ServerSettings
from tests.helpers import refusal
from tests.servers import PATIENCE, assert_error, logged, metric, post, serving, wait_until


def test_sigterm_is_not_ready_then_finishes_what_was_accepted(faulty, tmp_path):
    with faulty("--drain-seconds", 4) as server, ThreadPoolExecutor() as pool:
        held = pool.submit(post, server, text="hold my refund")
        wait_until((tmp_path / "hold").exists)
        server.process.terminate()
        wait_until(lambda: server.get("/readyz").status_code == 503)
        assert server.get("/healthz").json() == {"status": "ok", "live": True, "ready": False}

        def port_is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.base_url.port))

        wait_until(port_is_closed)
        (tmp_path / "go").touch()
        assert held.result().json()["label"] == "billing"
        assert server.process.wait(PATIENCE) == 0


def test_a_stuck_batch_fails_the_probes_and_ends_the_process(faulty):
    with faulty("--batch-timeout", 0.3) as server:
        assert_error(post(server, text="hold"), 503, "not_ready", "stuck")
        assert server.get("/healthz").status_code == 503
        assert server.process.wait(PATIENCE) == 1


def test_a_stuck_batch_does_not_hold_up_a_stop(faulty):
    with faulty("--batch-timeout", 1.5, "--timeout", 0.3) as server:
        assert_error(post(server, text="hold"), 504, "deadline_passed")
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 1


def test_a_batch_that_is_stuck_on_the_event_loop_ends_the_process_too(faulty, tmp_path):
    (tmp_path / "inline").touch()
    with faulty("--batch-timeout", 0.3) as server:
        with suppress(httpx.TransportError):
            post(server, text="hold")
        assert server.process.wait(PATIENCE) == 1
        assert "stuck" in logged(server, "broken")[0]["message"]


def test_a_model_that_always_fails_does_not_end_the_process(faulty):
    with faulty() as server:
        replies = [post(server, text="boom secret") for _ in range(8)]
        assert {reply.status_code for reply in replies} == {500}
        assert server.get("/healthz").is_success
        first = logged(server, "request_failed")[0]
        assert first["request_id"] == replies[0].headers["X-Request-ID"]
        assert "CUDA failure 700" in first["message"]
        assert "secret" not in server.log.read_text()


def test_workers_share_metrics_and_a_dead_one_is_replaced(trained):
    with serving(trained / "rnn.onnx", "--workers", 2) as server:
        first, second = (record["pid"] for record in logged(server, "model_loaded"))
        server.headers["Connection"] = "close"
        for paused in (first, second):  # so that each worker answers some
            os.kill(paused, signal.SIGSTOP)
            try:
                assert all(post(server, text="refund").is_success for _ in range(5))
            finally:
                os.kill(paused, signal.SIGCONT)
        wait_until(lambda: metric(server, "predictions_total", model="rnn", label="billing") == 10)

        os.kill(first, signal.SIGKILL)
        wait_until(lambda: len(logged(server, "model_loaded")) == 3)
        os.kill(second, signal.SIGKILL)
        wait_until(lambda: len(logged(server, "worker_ended")) == 2)
        assert post(server, text="refund").is_success
        wait_until(lambda: metric(server, "requests_total", route="/classify", status="200") == 11)
    assert server.process.returncode == 0


def test_workers_that_cannot_start_are_one_clear_error(trained, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    message = refusal("serve", trained, "--workers", 2, "--port", 0, "--default-model", "absent")
    assert "No model named 'absent'" in message


def test_each_gpu_gets_a_worker():
    def gpus(workers):
        return [
            plan.runtime.gpu
            for plan in worker_plans(ServerSettings(workers=workers, gpu="2,5"), None)
        ]

    assert (gpus(1), gpus(4)) == ([2, 5], [2, 5, 2, 5])
    assert "--gpu must be" in refusal("serve", "--gpu", "first")


def test_metrics_ids_timings_and_a_log_without_texts_or_keys(trained, tmp_path):
    (tmp_path / "key").write_text("\ufeffsecret-key\r\n")
    with serving(
        trained / "rnn.onnx", "--access-log", "--api-key-file", tmp_path / "key"
    ) as server:
        assert_error(server.get("/metrics"), 401, "unauthorized")
        server.headers["Authorization"] = "Bearer secret-key"
        reply = server.post(
            "/classify?secret",
            json={"texts": ["refund", "secret zz"]},
            headers={"X-Request-ID": "r-1"},
        )
        stages = [part.split(";")[0] for part in reply.headers["Server-Timing"].split(", ")]
        assert stages == ["read", "queue", "infer", "render", "total"]
        assert reply.headers["X-Request-ID"] == "r-1"
        others = [
            server.get(p, headers={"X-Request-ID": "<secret>"})
            for p in ("/secret", "/models/secret")
        ]
        assert len({other.headers["X-Request-ID"] for other in others} - {"<secret>"}) == 2

        assert metric(server, "predictions_total") == metric(server, "batch_windows_sum") == 2
        assert metric(server, "coverage_bucket", model="rnn", le="0.25") == 1
        assert metric(server, "stage_seconds_count", stage="infer") == 1
        assert metric(server, "requests_total", route="/models/{name}", status="404") == 1
        assert metric(server, "model_info", version=reply.json()["version"]) == 1
        assert "secret" not in server.get("/metrics").text + server.log.read_text()
        assert ("r-1", 200) in [(r["request_id"], r["status"]) for r in logged(server, "request")]


@pytest.mark.parametrize(("content", "cause"), [("", "not blank"), ("a\nb", "one line")])
def test_a_bad_key_file_never_means_an_open_server(tmp_path, content, cause):
    assert "No such file" in refusal("serve", "--api-key-file", tmp_path / "key")
    (tmp_path / "key").write_text(content)
    assert cause in refusal("serve", "--api-key-file", tmp_path / "key")


def test_an_empty_key_variable_never_means_an_open_server(monkeypatch):
    monkeypatch.setenv("ATTNSERVE_API_KEY", "")
    assert "not blank" in refusal("serve", "--default-model", "absent")


def test_only_the_built_ins_are_served_beyond_loopback_without_a_key(trained):
    def check(host, *models, **given):
        settings = ServerSettings(models=list(map(str, models)), **given)
        return check_access(host, settings, find_sources(settings))

    for own in ([trained], ["imdb-rnn", trained / "rnn.onnx"]):
        with pytest.raises(AttnserveError, match="--no-api-key"):
            check("0.0.0.0", *own)
        assert check("::1", *own) is check("::", *own, api_key="k") is None
        assert check("0.0.0.0", *own, no_api_key=True) is None
    assert "without an API key" in check("0.0.0.0")


def test_a_folders_order_chooses_no_default_and_the_schema_tells_no_label(trained):
    variables = {"OTEL_PROPAGATORS": "tracecontext,baggage,b3"}  # the last is not installed
    with serving(trained, "--api-key", "k", variables=variables) as server:
        schema = server.get("/openapi.json").text
        assert not any(word in schema for word in ("billing", "shipping", "superb", "plot"))
        assert "swagger" in server.get("/docs/", follow_redirects=True).text
        assert not any(f'"{name}"' in schema for name in ("rnn", "mixed"))
        for wrong in ("k", "Bearer Bearer", "Bearer Basic k", "Bearer Bearer Bearer k"):
            assert server.get("/models", headers={"Authorization": wrong}).status_code == 401
        server.headers["Authorization"] = "Bearer Bearer k"
        body = server.get("/openapi.json").json()["paths"]["/classify"]["post"]["requestBody"]
        for example in body["content"]["application/json"]["examples"].values():
            assert post(server, **example["value"]).status_code == 200
        assert server.get("/models").json()["default"] is None
        assert_error(post(server, text="refund"), 404, "unknown_model", "--default-model")
        assert post(server, text="refund", model="rnn").json()["label"] == "billing"


def test_cors_is_off_unless_configured(server, trained):
    def allowed(client, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        replies = [
            client.options(
                "/classify", headers=headers | {"Access-Control-Request-Headers": "authorization"}
            ),
            client.post("/classify", json={"text": "a"}, headers={"Origin": origin}),
        ]
        return [reply.headers.get("Access-Control-Allow-Origin") for reply in replies]

    site = "https://app.example"
    assert allowed(server, site) == [None, None]
    with serving(trained / "rnn.onnx", "--cors-origin", f"{site}/", "--api-key", "k") as other:
        assert allowed(other, site) == [site, site]
        assert allowed(other, "https://other.example") == [None, None]


def test_onnx_runtime_writes_no_raw_line_into_the_log():
    # A model with weights that nothing uses makes it warn.
    code = (
        "import onnx.parser, onnxruntime; from attnserve.service._logs import start_logging; {};"
        'model = onnx.parser.parse_model(\'<ir_version: 9, opset_import: ["": 18]> '
        "g (float x) => (float y) <float unused = {{1}}> {{ y = Identity(x) }}');"
        "onnxruntime.InferenceSession(model.SerializeToString(), None, ['CPUExecutionProvider'])"
    )
    plain, ours = (
        subprocess.run([sys.executable, "-c", code.format(first)], capture_output=True, check=True)
        for first in ("pass", "start_logging()")
    )
    assert b"unused" in plain.stderr
    assert b"unused" not in ours.stderr
