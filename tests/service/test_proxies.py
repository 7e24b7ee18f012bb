"""HEAD, and the prefix of a proxy. `scripts/check_proxy.py` tries a real nginx."""

import pytest

from tests.helpers import refusal
from tests.servers import assert_error, serving


@pytest.mark.parametrize(
    "path", ["/", "/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"]
)
def test_head_is_get_without_the_body(server, path):
    head, whole = server.head(path), server.get(path)
    assert (head.status_code, head.content) == (200, b"")
    assert int(head.headers["content-length"]) == len(whole.content)


def test_a_proxy_may_keep_the_prefix_or_take_it_off(trained):
    with serving(trained / "rnn.onnx", "--root-path", "ml/tickets/", "--api-key", "k") as server:
        for prefix in ("", "/ml/tickets"):
            assert '<base href="/ml/tickets/">' in server.get(prefix or "/").text
            assert server.get(f"{prefix}/openapi.json").json()["servers"] == [
                {"url": "/ml/tickets"}
            ]
            for path in ("/readyz", "/docs", "/docs/swagger-ui.css", "/explorer/main.js"):
                assert server.get(prefix + path).is_success
            assert_error(server.get(f"{prefix}/models"), 401, "unauthorized")
            headers = {"Authorization": "Bearer k"}
            assert server.post(f"{prefix}/classify", json={"text": "a"}, headers=headers).is_success


def test_a_prefix_may_be_the_name_of_a_route(trained):
    with serving(trained / "rnn.onnx", "--root-path", "/models") as server:
        assert server.get("/models/rnn").json()["name"] == "rnn"


def test_a_prefix_is_a_path():
    assert "without a host" in refusal("serve", "--root-path", "https://site.example/tickets")
