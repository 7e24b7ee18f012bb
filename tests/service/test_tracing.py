"""OpenTelemetry, with OTLP receivers on loopback."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

from attnserve.service._http.tracing import _exporters
from tests.servers import logged, post, serving

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = {"traceparent": f"00-{TRACE}-{PARENT}-01"}


@pytest.fixture(params=["http/protobuf", "grpc"])
def receiver(request):
    """The variables that send traces to it, and the requests that it has had."""
    received = []

    class Http(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            received.append(otlp.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    class Grpc(otlp_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.append(request)
            return otlp.ExportTraceServiceResponse()

    with HTTPServer(("127.0.0.1", 0), Http) as http, ThreadPoolExecutor(1) as pool:
        threading.Thread(target=http.serve_forever).start()
        rpc = grpc.server(pool)
        otlp_grpc.add_TraceServiceServicer_to_server(Grpc(), rpc)
        port = rpc.add_insecure_port("127.0.0.1:0") if request.param == "grpc" else http.server_port
        rpc.start()
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"}
        variables |= {"OTEL_EXPORTER_OTLP_PROTOCOL": request.param, "no_proxy": "127.0.0.1"}
        yield variables, received
        http.shutdown()
        rpc.stop(0).wait()


def test_a_callers_trace_is_continued_logged_and_free_of_text(trained, receiver):
    variables, received = receiver
    flags = [trained / "rnn.onnx", "--access-log", "--workers", 2]
    with serving(*flags, variables=variables | {"OTEL_SERVICE_NAME": "router"}) as server:
        server.post("/classify?secret", json={"text": "secret refund"}, headers=HEADERS)
        post(server, text="a", target="secret")
        server.get("/models/secret")
        server.get("/readyz")
        assert logged(server, "request")[0]["trace_id"] == TRACE
    # Stopping has sent what was still held.
    assert "secret" not in str(received)
    batches = [batch for request in received for batch in request.resource_spans]
    assert '"router"' in str(batches[0].resource)
    spans = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]
    ours = {span.name: span for span in spans if span.trace_id.hex() == TRACE}
    root = ours.pop("POST /classify")
    assert root.parent_span_id.hex() == PARENT
    assert list(ours) == ["read", "queue", "inference", "render"]
    for span in ours.values():
        assert span.parent_span_id == root.span_id
        assert span.start_time_unix_nano <= span.end_time_unix_nano <= root.end_time_unix_nano
    others = sorted(span.name for span in spans if span.trace_id.hex() != TRACE)
    assert others == ["GET /models/{name}", "POST /classify"]


@pytest.mark.parametrize(
    ("variables", "exporters"),
    [
        ({"SERVICE_NAME": "a"}, []),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "a"}, ["otlp_proto_http"]),
        ({"EXPORTER_OTLP_ENDPOINT": "a", "SDK_DISABLED": "TRUE"}, []),
        ({"EXPORTER_OTLP_ENDPOINT": "a", "TRACES_EXPORTER": "none"}, []),
        ({"TRACES_EXPORTER": "otlp, console"}, ["otlp_proto_http", "console"]),
    ],
)
def test_the_standard_variables_decide(monkeypatch, variables, exporters):
    monkeypatch.setattr("os.environ", {f"OTEL_{name}": variables[name] for name in variables})
    assert _exporters() == exporters


@pytest.mark.parametrize("variables", [{}, {"OTEL_TRACES_EXPORTER": "console"}])
def test_without_the_extra_it_serves_and_warns_only_if_asked_to_trace(trained, variables):
    code = "import sys; sys.modules['opentelemetry.sdk'] = None; import attnserve._cli.main as m"
    program = [sys.executable, "-c", f"{code}; m.main()"]
    with serving(trained / "rnn.onnx", program=program, variables=variables) as server:
        assert server.post("/classify", json={"text": "a"}, headers=HEADERS).is_success
        warnings = [record["message"] for record in logged(server, "no_tracing")]
    assert ["`otel` extra" in warning for warning in warnings] == [True] * len(variables)
