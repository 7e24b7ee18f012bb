"""Connections to a real server, and what they can make it hold."""

import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from select import select

import pytest

from tests.helpers import linux_only
from tests.servers import PATIENCE, assert_error, metric, post, serving, wait_until
from tests.service.wire import raw, raw_post, replies, until_closed

CLOSE = "Connection: close"
JAVA = """
import java.net.URI;
import java.net.http.*;
class Call {
    public static void main(String[] words) throws Exception {
        var body = HttpRequest.BodyPublishers.ofString("{\\"text\\": \\"refund\\"}");
        var request = HttpRequest.newBuilder(URI.create(words[0])).POST(body).build();
        var client = HttpClient.newHttpClient();
        for (int call = 0; call < 2; call++)
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


def labels(connection, count=None):
    return [r.json().get("label", r.status_code) for r in islice(replies(connection), count)]


def test_a_request_may_arrive_in_any_pieces(server):
    with raw(server) as connection:
        for byte in raw_post("refund") + raw_post("parcel", CLOSE):
            connection.sendall(bytes([byte]))
            select([], [], [], 0.001)
        assert labels(connection) == ["billing", "shipping"]


def test_pipelined_requests_are_answered_in_order(server):
    texts = ["refund " * 12_000, " ", "password", "parcel " * 12_000, *["invoice"] * 2000]
    probe = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    content = probe.join(raw_post(text) for text in texts) + raw_post("locked", CLOSE)
    with raw(server) as connection, ThreadPoolExecutor() as pool:
        pool.submit(connection.sendall, content)
        *answers, last = labels(connection)
    assert answers[::2] == ["billing", 422, "login", "shipping", *["billing"] * 2000]
    assert (set(answers[1::2]), last) == ({200}, "login")


@linux_only
def test_an_idle_connection_holds_no_buffer_the_size_of_its_last_reply(trained):
    def megabytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) / 1000

    with serving(trained / "rnn.onnx") as server, ExitStack() as stack:
        sizes = []
        for _ in range(120):
            connection = stack.enter_context(raw(server, raw_post("." * 2500)))
            assert len(next(replies(connection)).content) > 200_000
            sizes.append(megabytes())
    assert sizes[-1] - sizes[19] < 10  # the hundred replies have over 20 MB


def test_requests_behind_a_running_one_are_left_unread(faulty, tmp_path):
    with faulty() as server, raw(server, raw_post("hold refund")) as connection:
        wait_until((tmp_path / "hold").exists)
        connection.settimeout(1)
        with pytest.raises(TimeoutError):  # and not a reset, after the parser's buffer has filled
            connection.sendall(raw_post("parcel") * 500_000)
        (tmp_path / "go").touch()
        connection.settimeout(PATIENCE)
        assert labels(connection, 2000) == ["billing", *["shipping"] * 1999]


@pytest.mark.parametrize(("headers", "version"), [([CLOSE], "1.1"), ([], "1.0")])
def test_a_connection_is_closed_when_its_caller_expects_that(server, headers, version):
    with raw(server, raw_post("refund", *headers, version=version) + raw_post("a")) as connection:
        assert labels(connection) == ["billing"]


def test_an_offer_of_http_2_is_declined_and_its_body_is_read(server):
    offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA"]
    with raw(server, raw_post("refund", *offer) + raw_post("parcel", CLOSE)) as connection:
        assert labels(connection) == ["billing", "shipping"]


@pytest.mark.skipif(not shutil.which("javac"), reason="there is no Java")
def test_javas_own_client(server, tmp_path):
    (tmp_path / "Call.java").write_text(JAVA)
    command = ["java", tmp_path / "Call.java", f"http://127.0.0.1:{server.base_url.port}/classify"]
    assert (
        subprocess.check_output(command, timeout=PATIENCE).count(b'"label":"billing","score"') == 4
    )


def test_a_caller_that_waits_for_leave_to_send_gets_it(server):
    head, _, body = raw_post("refund", "Expect: 100-continue", CLOSE).partition(b"{")
    with raw(server, head) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{" + body)
        assert labels(connection) == ["billing"]


def test_a_refusal_reaches_a_caller_that_sends_everything_first_and_then_closes(trained):
    key, text = "Authorization: Bearer right", "a" * 20_000_000
    with serving(trained / "rnn.onnx", "--api-key", "right") as server:
        for content, status in (
            (raw_post(text, CLOSE, key), 413),
            (raw_post(text, CLOSE), 401),
            (raw_post(text, key, path="/nowhere", version="1.0"), 404),
        ):
            with raw(server, content) as connection:
                assert labels(connection) == [status]


def test_bodies_in_flight_have_a_bound_in_total(server):
    unfinished = raw_post("a" + " " * 4_000_000, missing=1)
    with ExitStack() as stack:
        callers = [stack.enter_context(raw(server, unfinished)) for _ in range(24)]
        wait_until(lambda: len(select(callers, [], [], 0)[0]) >= 8)
        for refused in select(callers, [], [], 0)[0]:
            assert_error(next(replies(refused)), 429, "queue_full")
        assert post(server, text="refund").is_success
    wait_until(lambda: post(server, texts=["a" + " " * 99_000] * 40).is_success)


def test_a_reply_that_is_not_read_keeps_its_room_in_the_queue(server):
    with raw(server, raw_post("好" * 100_000)) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
        connection.recv(1, socket.MSG_PEEK)
        assert metric(server, "queued_tokens") > 100_000
    wait_until(lambda: metric(server, "queued_tokens") == 0)


def test_a_full_queue_and_a_passed_deadline_free_what_they_held(faulty, tmp_path):
    with faulty("--queue-tokens", 80, "--timeout", 2) as server, ThreadPoolExecutor() as pool:
        held = pool.submit(post, server, text="hold")
        wait_until((tmp_path / "hold").exists)
        refused = post(server, text="refused " * 60)
        assert_error(refused, 429, "queue_full")
        assert refused.headers["Retry-After"] == "1"
        assert_error(held.result(), 504, "deadline_passed", "2 seconds")
        (tmp_path / "go").touch()
        assert post(server, text="refund").json()["label"] == "billing"
        wait_until(lambda: metric(server, "queued_tokens") == 0)


def test_work_whose_caller_has_left_is_dropped(faulty, tmp_path):
    with faulty() as server, raw(server, raw_post("hold")):
        wait_until((tmp_path / "hold").exists)
        with raw(server, raw_post("gone")):
            wait_until(lambda: metric(server, "queued_tokens") > 60)
        wait_until(lambda: metric(server, "requests_total", status="499"))
        (tmp_path / "go").touch()
        assert post(server, text="next").is_success
        assert not (tmp_path / "gone").exists()


def test_a_caller_that_leaves_pipelined_requests_behind_is_no_fault(trained):
    content = raw_post("refund " * 3000) + raw_post("a") + b"\x16 is not HTTP\r\n\r\n"
    with serving(trained / "rnn.onnx") as server:
        with raw(server, content) as connection:
            until_closed(connection)
        assert metric(server, "requests_total", route="/classify")
        assert metric(server, "requests_total", status="500") == 0
        assert '"error"' not in server.log.read_text()


def test_slow_callers_are_cut_off(trained):
    with (
        serving(trained / "rnn.onnx", "--timeout", 3) as server,
        raw(server) as silent,
        raw(server, raw_post("refund")) as half_headers,
        raw(server, raw_post("a", missing=5)) as half_body,
        raw(server, raw_post("refund")) as idle,
    ):
        assert labels(half_headers, 1) == labels(idle, 1) == ["billing"]
        half_headers.sendall(b"POST /classify HTTP/1.1\r\nX: ")
        assert until_closed(silent) == until_closed(half_headers) == b""
        [reply] = replies(half_body)
        assert_error(reply, 408, "slow_upload")
        idle.sendall(raw_post("parcel"))
        assert labels(idle, 1) == ["shipping"]


def test_of_many_stalled_headers_the_oldest_are_cut_off_early(trained):
    code = (
        "from attnserve.service._http import connections; connections._MAX_STALLED = 5;"
        "from attnserve._cli.main import main; main()"
    )
    program, stalled = [sys.executable, "-c", code], []
    with serving(trained / "rnn.onnx", program=program) as server, ExitStack() as stack:
        for _ in range(20):
            stalled.append(stack.enter_context(raw(server, b"GET / HTTP/1.1\r\nX: ")))
            assert server.get("/healthz").is_success
        assert until_closed(stalled[14]) == b""
        assert select(stalled, [], [], 0)[0] == stalled[:15]


@pytest.mark.parametrize(
    "content",
    [
        b"\x16\x03\x01 hello\r\n\r\n",
        raw_post("a", "X: " + "a" * 120_000),
        raw_post("a", *(f"X-{number}: {'a' * 4000}" for number in range(30))),
    ],
    ids=["TLS", "one large header", "many headers"],
)
def test_what_is_not_http_or_has_headers_past_the_limit_is_refused(server, content):
    with raw(server) as connection:
        with suppress(ConnectionError):  # it may be closed before all is sent
            connection.sendall(content)
        assert next(replies(connection)).status_code == 400


@pytest.mark.parametrize(
    "start",
    [
        b"GET / HTTP/1.1\r\nX: ",
        b"POST /classify HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: ",
    ],
)
def test_endless_headers_and_trailers_are_cut_off(server, start):
    with raw(server, start) as endless, pytest.raises(ConnectionError):
        endless.sendall(b"a" * 50 * 2**20)
