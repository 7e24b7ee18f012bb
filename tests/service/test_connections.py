"""Connections to a real server, and that the fast path answers as the application does."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import assert_error, metric, post, serving, wait_until
from tests.service.wire import raw, raw_post, replies, until_closed

# A query string sends a call through FastAPI, whatever its size.
FAST, GENERAL = PATHS = ("/classify", "/classify?general")
either_path = pytest.mark.parametrize("path", PATHS)
CLOSE = "Connection: close"


def labels(connection):
    return [reply.json().get("label", reply.status_code) for reply in replies(connection)]


def what_must_agree(reply):
    stages = [part.split(";")[0] for part in reply.headers["server-timing"].split(", ")]
    headers = dict(reply.headers) | {"date": "", "server-timing": stages}
    return reply.status_code, headers, reply.content


@pytest.fixture(scope="module")
def guarded(trained):
    with serving(trained, "--api-key", "right", "--max-tokens", 600) as client:
        yield client


@pytest.mark.parametrize(
    ("key", "body", "status"),
    [
        ("right", b'{"text": "my \\"refund\\" \xf0\x9f\x91\x8d"}', 200),
        ("right", b'{"texts": ["parcel", "locked"], "versus": "login", "model": "rnn"}', 200),
        ("right", b'{"text": "%b", "explain": false, "top_k": 1}' % (b"a " * 600), 200),
        ("right", b'{"text": NaN}', 400),
        ("wrong", b'{"text": "a"}', 401),
        ("wrong", b"not even JSON", 401),
        ("right", b'{"text": "a", "model": "absent"}', 404),
        ("right", b'{"text": "%b"}' % (b"a " * 601), 413),
        ("right", b'{"texts": ["a", " "]}', 422),
        ("right", b'{"text": "a", "target": "absent"}', 422),
        ("right", b'{"txt": "a"}', 422),
    ],
    ids=lambda value: str(value)[:40],
)
def test_both_paths_give_the_same_reply_and_are_counted_alike(guarded, key, body, status):
    guarded.headers["Authorization"] = "Bearer right"
    counted_as = {"route": "other" if status == 401 else "/classify", "status": str(status)}
    before = metric(guarded, "requests_total", **counted_as)
    headers = {"Authorization": f"Bearer {key}", "X-Request-ID": "r-1"}
    fast, general = (guarded.post(path, content=body, headers=headers) for path in PATHS)
    assert fast.status_code == status
    assert what_must_agree(fast) == what_must_agree(general)
    assert metric(guarded, "requests_total", **counted_as) == before + 2


@either_path
def test_a_request_may_arrive_in_any_pieces(server, path):
    with raw(server) as connection:
        for byte in raw_post("refund", path=path) + raw_post("parcel", CLOSE, path=path):
            connection.sendall(bytes([byte]))
            time.sleep(0.001)
        assert labels(connection) == ["billing", "shipping"]


@pytest.mark.parametrize("paths", [[FAST] * 4, [FAST, GENERAL] * 2, [GENERAL, FAST] * 2])
def test_pipelined_requests_are_answered_in_order(server, paths):
    texts = ["refund " * 900, " ", "password", "parcel"]
    content = b"".join(raw_post(text, path=path) for text, path in zip(texts, paths, strict=True))
    with raw(server, content + raw_post("invoice", CLOSE)) as connection:
        assert labels(connection) == ["billing", 422, "login", "shipping", "billing"]


@either_path
@pytest.mark.parametrize(("headers", "version"), [([CLOSE], "1.1"), ([], "1.0")])
def test_a_connection_is_closed_when_its_caller_expects_that(server, path, headers, version):
    content = raw_post("refund", *headers, path=path, version=version) + raw_post("unwanted")
    with raw(server, content) as connection:
        [reply] = replies(connection)
    assert (reply.json()["label"], reply.headers["connection"]) == ("billing", "close")


@either_path
def test_an_offer_of_http_2_is_declined_and_its_body_is_read(server, path):
    offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA"]
    content = raw_post("refund", *offer, path=path) + raw_post("parcel", CLOSE) + b"left over"
    with raw(server, content) as connection:
        assert labels(connection) == ["billing", "shipping"]


def test_a_caller_that_waits_for_leave_to_send_gets_it(server):
    head, _, body = raw_post("refund", "Expect: 100-continue", CLOSE).partition(b"{")
    with raw(server, head) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{" + body)
        assert labels(connection) == ["billing"]


@either_path
def test_a_full_queue_and_a_passed_deadline_free_what_they_held(faulty, tmp_path, path):
    with faulty("--queue-tokens", 80, "--timeout", 1) as server, ThreadPoolExecutor() as pool:
        held = pool.submit(server.post, path, json={"text": "hold"})
        wait_until((tmp_path / "hold").exists)
        for words in (60, 400_000):
            refused = server.post(path, json={"text": "refused " * words})
            assert_error(refused, 429, "queue_full")
            assert refused.headers["Retry-After"] == "1"
        assert_error(server.post(path, json={"text": "late"}), 504, "deadline_passed")
        assert_error(held.result(), 504, "deadline_passed")
        (tmp_path / "go").touch()
        assert server.post(path, json={"text": "refund"}).json()["label"] == "billing"
        assert not (tmp_path / "late").exists()
        wait_until(lambda: metric(server, "queued_tokens") == 0)


@either_path
def test_work_whose_caller_has_left_is_dropped(faulty, tmp_path, path):
    with faulty() as server, raw(server, raw_post("hold")):
        wait_until((tmp_path / "hold").exists)
        with raw(server, raw_post("gone", path=path)):
            wait_until(lambda: metric(server, "queued_tokens") > 60)
        wait_until(lambda: metric(server, "requests_total", status="499"))
        (tmp_path / "go").touch()
        assert post(server, text="next").is_success
        assert not (tmp_path / "gone").exists()


def test_a_caller_that_leaves_pipelined_requests_behind_is_no_fault(trained):
    content = raw_post("refund " * 3000) + raw_post("a") + b"\x16 is not HTTP"
    with serving(trained / "rnn.onnx") as server:
        with raw(server, content) as connection:
            until_closed(connection)
        wait_until(lambda: metric(server, "requests_total", route="/classify"))
        assert metric(server, "requests_total", status="500") == 0
        assert '"error"' not in server.log.read_text()


def test_slow_callers_are_cut_off(trained):
    with serving(trained / "rnn.onnx", "--timeout", 0.5) as server:
        with (
            raw(server) as silent,
            raw(server, raw_post("refund")) as half_headers,
            raw(server, raw_post("a", missing=5, path=FAST)) as half_small_body,
            raw(server, raw_post("a", missing=50_000)) as half_large_body,
        ):
            assert next(replies(half_headers)).status_code == 200
            half_headers.sendall(b"POST /classify HTTP/1.1\r\nX: ")
            assert until_closed(silent) == until_closed(half_headers) == b""
            for half_body in (half_small_body, half_large_body):
                [reply] = replies(half_body)
                assert_error(reply, 408, "slow_upload")
        assert post(server, text="refund").is_success


@pytest.mark.parametrize("content", [b"\x16\x03\x01 hello", b"CONNECT a:1 HTTP/1.1\r\n\r\n"])
def test_what_is_no_request_to_this_server_gets_the_usual_error_shape(server, content):
    with raw(server, content) as connection:
        [reply] = replies(connection)
    assert_error(reply, 400, "malformed_request")


@pytest.mark.parametrize(
    "start",
    [
        b"GET / HTTP/1.1\r\nX: ",
        b"POST /classify HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\nX: ",
    ],
)
def test_endless_headers_and_trailers_are_cut_off(server, start):
    with raw(server, start) as endless, pytest.raises(ConnectionError):
        endless.sendall(b"a" * 50 * 2**20)
