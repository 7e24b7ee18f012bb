"""`label --llm`, against a stand-in on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from attnserve._inbox import llm
from tests.helpers import read_csv, refusal, run, succeeds

KEY = "key-for-the-test"


@pytest.fixture
def endpoint(inbox, tiny, monkeypatch):
    """It answers truly, but for what `faults` has by the call's number: a status, or a reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = json.loads(body["messages"][1]["content"])["text"]
            server.calls.append({"text": text, "body": body, "headers": str(self.headers)})
            fault = server.faults.get(len(server.calls), json.dumps({"label": inbox[text]}))
            if fault is TimeoutError:
                return time.sleep(0.1)  # and hang up
            status, reply = 200, {"choices": [{"message": {"content": fault}}]}
            if isinstance(fault, int):
                status, reply = fault, {"error": {"message": f"Bad {KEY} or response_format"}}
            self.send_response(status)
            for header in (
                ("Content-Type", "application/json"),
                ("Retry-After-Ms", "1"),
                ("Location", "/v2"),
            ):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())
            return None

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv(llm.KEY_VARIABLE, KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.faults = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.command = ["label", "inbox.csv", "--output", "out.csv", "--classes", "classes.txt"]
        server.command += ["--base", tiny, "--llm", server.url, "--llm-model", "some", "--count"]
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_faults_lose_no_answer_and_repeat_no_finished_call(endpoint, inbox):
    endpoint.faults = {
        2: 429,
        4: TimeoutError,
        6: "It is billing, I think",
        7: "None of these",
        9: 401,
    }
    stopped = run(*endpoint.command, 25)
    assert stopped.status == 2
    assert f"up to 25 texts to {endpoint.url}" in stopped.err
    assert len(read_csv("out.csv")) == 6

    shown = succeeds(*endpoint.command, 25)
    assert "up to 19 texts" in shown.err
    assert "without a label: 1 answer." in shown.out
    assert "--abstain-label other" in shown.out
    rows = read_csv("out.csv")
    assert len({row["message"] for row in rows}) == 25
    assert len(endpoint.calls) == 25 + 3
    assert [row["label"] for row in rows if row["label"] != inbox[row["message"]]] == ["", "other"]
    assert {row["labelled_by"] for row in rows} == {"model:some"}
    assert sum(row["reason"] == "random" for row in rows) == 5
    assert all(KEY in call["headers"] for call in endpoint.calls)
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert KEY not in stopped.err + shown.err + shown.out + written.decode("latin-1")

    succeeds(*endpoint.command, 25)
    assert len(endpoint.calls) == 25 + 3


def test_a_server_without_schemas_is_asked_without_one(endpoint):
    endpoint.faults = {1: 400}
    succeeds(*endpoint.command, 2)
    assert ["response_format" in call["body"] for call in endpoint.calls] == [True, False, False]


def test_no_other_key_is_sent_and_no_redirect_is_followed(endpoint, monkeypatch):
    monkeypatch.delenv(llm.KEY_VARIABLE)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "not-for-this-address")
    endpoint.faults = {1: 307}
    assert "failed" in refusal(*endpoint.command, 2)
    [call] = endpoint.calls
    assert "not-for-this-address" not in call["headers"]


def test_a_model_that_never_answers_with_a_class_is_not_asked_for_ever(endpoint):
    endpoint.faults = dict.fromkeys(range(100), "Hello!")
    assert "Choose another model" in refusal(*endpoint.command, 90)
    assert len(endpoint.calls) == 20


@pytest.mark.parametrize(
    ("reply", "several", "expected"),
    [
        ('```json\n{"label": "Login"}\n```', False, ["login"]),
        ("billing", False, ["billing"]),
        ('{"label": ["login", "billing"]}', False, []),
        ('{"label": "login or billing"}', False, []),
        ('{"label": ["login", "billing"]}', True, ["billing", "login"]),
        ('{"label": ["login", "made up"]}', True, []),
        ('{"label": []}', True, ["other"]),
        ("null", True, []),
    ],
)
def test_an_answer_is_never_guessed_at(reply, several, expected):
    allowed = {llm.NONE: "other", "login": "login", "billing": "billing"}
    assert llm.labels_in_reply(reply, "label", allowed, several) == expected
