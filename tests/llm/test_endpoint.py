"""One call, against the replies that providers document or that their users report."""

import asyncio

import pytest

import attnserve
from attnserve._llm.endpoint import KEY_VARIABLE, Endpoint, checked_address
from attnserve._llm.prompt import Prompt, Query
from attnserve._llm.replies import Failure
from tests.stand_in import HANG, HANG_UP, Raw, completion, standing_in

PROMPT, ANSWER = Prompt([Query({"billing": "", "login": ""})]), '{"label": "login"}'


def error(status, message, **fields):
    return Raw(status, {"error": {"message": message, **fields}})


@pytest.fixture(scope="module")
def shared():
    with standing_in(None) as server:
        yield server


@pytest.fixture
def server(shared):
    shared.answer, shared.calls, shared.faults = lambda *_: ANSWER, [], {}
    return shared


def ask(server, times=1, timeout=300):
    """The last call's completion; or its failure's kind, and that in words."""

    async def calls():
        endpoint = Endpoint(server.url, "some", timeout)
        for _ in range(times):
            try:
                found = await endpoint.complete(PROMPT, "my password")
            except Failure as failure:
                found = failure.kind, endpoint.described(failure)
        await endpoint.close()
        return found

    return asyncio.run(calls())


FAILURES = {
    "Azure's filter": (error(400, "It was filtered", code="content_filter"), "filtered", "It was"),
    "OpenAI's filter": (error(400, "Invalid prompt", code="invalid_prompt"), "filtered", "Invalid"),
    "OpenRouter's filter": (
        error(403, "Your input was flagged", code=403, metadata={"reasons": ["violence"]}),
        "filtered",
        "violence",
    ),
    "a long text": (error(400, "Over the context length"), "filtered", "context length"),
    "a filtered answer": (completion(None, "content_filter"), "filtered", "content_filter"),
    "a refusal": (completion(None, refusal="I cannot help"), "filtered", "I cannot help"),
    "no message": (Raw(200, {"choices": [{"index": 0}]}), "rejected", "no message"),
    "no choice": (Raw(200, {"choices": []}), "rejected", "no message"),
    "thoughts that were cut off": (
        completion("", "length", reasoning_content=ANSWER),
        "rejected",
        "length",
    ),
    "Gemini's list": (
        Raw(400, [{"error": {"code": 400, "message": "Bad key", "status": "INVALID_ARGUMENT"}}]),
        "rejected",
        "(INVALID_ARGUMENT): Bad key",
    ),
    "LM Studio's string": (Raw(400, {"error": "No models loaded"}), "rejected", "No models loaded"),
    "a 422": (
        Raw(422, {"detail": [{"loc": ["body", "model"], "msg": "Unknown", "input": "schema"}]}),
        "rejected",
        "Unknown body model.",
    ),
    "an error inside a 200": (error(200, "Upstream died", code=502), "temporary", "502: Upstream"),
    "an error inside a choice": (
        Raw(200, {"choices": [{"error": {"code": "server_error", "message": "Lost"}}]}),
        "temporary",
        "Lost",
    ),
    "an empty 200": (Raw(200, " \n"), "temporary", "an empty reply"),
    "a rate limit": (error(429, "Slow down"), "temporary", "Slow down"),
    "a proxy's page": (Raw(502, "<html>Bad gateway</html>"), "temporary", "Bad gateway"),
    "no money": (error(429, "Pay", code="insufficient_quota"), "permanent", "insufficient_quota"),
    "no credit": (error(402, "Add credits", code=402), "permanent", "Add credits"),
    "a wrong key": (error(401, "Unknown key"), "permanent", KEY_VARIABLE),
    "a wrong route": (Raw(404, {"detail": "Not Found"}), "permanent", "/v1"),
    "a web page": (Raw(200, "<html>Hello</html>"), "permanent", "/v1"),
    "a redirect": (Raw(307, "", (("Location", "/v2"),)), "permanent", "307"),
    "no end": (completion("a" * 2**21), "rejected", "megabyte"),
    "a hang-up": (HANG_UP, "permanent", "connection failed"),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_is_read_and_named(server, name):
    server.faults[1], kind, mention = FAILURES[name]
    found, words = ask(server)
    assert (found, len(server.calls)) == (kind, 1)
    assert mention in words


def test_a_connection_that_has_worked_may_work_again_and_a_call_has_an_end(server):
    server.faults = {2: HANG_UP, 3: HANG}
    assert ask(server, 2)[0] == "temporary"
    assert ask(server, timeout=0.3) == ("timeout", "no reply within 0.3 seconds.")


@pytest.mark.parametrize(
    "reply",
    [
        completion(f'<think>Perhaps {{"label": "billing"}}.</think>\n{ANSWER}'),
        completion(f'Perhaps {{"label": "billing"}}.</think>\n{ANSWER}'),
        completion("", reasoning_content=ANSWER),
        completion(None, reasoning=ANSWER),
        completion(ANSWER, reasoning_content='{"label": "billing"}'),
        completion([{"thinking": [{"text": "billing"}]}, {"type": "text", "text": ANSWER}]),
        completion(f"```json\n{ANSWER}\n```\nSince it is about a password."),
    ],
)
def test_an_answer_is_found_where_providers_put_it(server, reply):
    server.faults[1] = reply
    found = ask(server)
    assert PROMPT.said_in(found.content) == {"label": ["login"]}
    assert (found.prompt_tokens, found.completion_tokens) == (40, 5)


@pytest.mark.parametrize(
    ("refused", "left"),
    [
        ({}, {"response_format", "temperature", "max_tokens"}),
        (
            {
                "max_tokens": error(400, "Not 'max_tokens'. Use 'max_completion_tokens' instead."),
                "temperature": error(400, "Only the default is supported", param="temperature"),
            },
            {"response_format", "max_completion_tokens"},
        ),
        (
            {"response_format": Raw(400, {"error": "'response_format.type' must be 'text'"})},
            {"temperature", "max_tokens"},
        ),
        (
            {"response_format": Raw(422, {"detail": [{"loc": ["body", "response_format"]}]})},
            {"temperature", "max_tokens"},
        ),
    ],
)
def test_only_what_an_endpoint_refuses_is_left_out_and_it_is_told_once(server, refused, left):
    server.answer = lambda _, body: next((refused[x] for x in refused if x in body), ANSWER)
    assert ask(server, 2).content == ANSWER
    last = server.calls[-1]["body"]
    assert last.keys() - {"model", "messages"} == left
    assert last.get("temperature", 0) == 0
    assert len(server.calls) == 2 + len(refused)


def test_a_complaint_that_only_quotes_a_parameter_changes_no_later_call(server):
    server.faults = dict.fromkeys((1, 2), error(400, "Cannot read 'my temperature is high'"))
    assert ask(server, 2).content == ANSWER
    assert "temperature" in server.calls[2]["body"]


def test_only_our_key_is_sent_and_it_is_never_shown(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "not-for-this-address")
    monkeypatch.setenv("http_proxy", "unusable://127.0.0.1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: not-for-this-address")
    ask(server)
    monkeypatch.setenv(KEY_VARIABLE, "our-own-key")
    server.faults[2] = error(401, "our-own-key is unknown")
    assert "*** is unknown" in ask(server)[1]
    without, with_key = (call["headers"] for call in server.calls)
    assert "not-for-this-address" not in without + with_key
    assert "Authorization" not in without
    assert "Bearer our-own-key" in with_key


def test_addresses():
    for given in ("http://127.0.0.1/v1/", "http://127.0.0.1/v1/chat/completions"):
        assert checked_address(given) == "http://127.0.0.1/v1"
    for given in ("127.0.0.1:8080", "http://127.0.0.1:x/v1", "http://", "http://a:b@127.0.0.1"):
        with pytest.raises(attnserve.AttnserveError, match="--llm"):
            checked_address(given)
