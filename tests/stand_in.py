"""An OpenAI-compatible endpoint on loopback, which gives the answers that it is told to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG, HANG_UP = "hang", "hang up"


class Raw(NamedTuple):
    """A reply as it is sent. A body that is no string is sent as JSON."""

    status: int
    body: object
    headers: tuple = (("Retry-After-Ms", "1"),)


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": 40, "completion_tokens": 5}})


class _Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        text = json.loads(body["messages"][1]["content"])["text"]
        with server.lock:
            server.calls.append({"text": text, "body": body, "headers": str(self.headers)})
            reply = server.faults.get(len(server.calls), server.faults.get(text))
        reply = server.answer(text, body) if reply is None else reply
        if reply == HANG:
            server.released.wait()
        if reply in (HANG, HANG_UP):
            self.close_connection = True
            return
        if not isinstance(reply, Raw):
            reply = completion(reply if isinstance(reply, str) else json.dumps(reply))
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for header in (*reply.headers, ("Content-Length", len(content))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def handle(self):
        with suppress(ConnectionError):  # a caller that has timed out
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def standing_in(answer):
    """`answer(text, request)` gives a `Raw`, a message's content, JSON for that, or how to fail.

    The server's `faults` go first, by a call's number or by its text. `calls` lists all.
    """
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.calls, server.faults = answer, [], {}
        server.lock, server.released = threading.Lock(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.flags = ["--llm", server.url, "--llm-model", "some"]
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
