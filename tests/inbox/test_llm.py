"""`label --llm`, against a stand-in on loopback."""

from pathlib import Path

import pytest

from attnserve._inbox import llm
from attnserve._inbox.layout import OurColumns
from attnserve._llm.endpoint import KEY_VARIABLE
from tests.helpers import read_csv, refusal, run, succeeds, write_csv
from tests.stand_in import HANG, HANG_UP, Raw, standing_in

KEY = "key-for-the-test"
FILTERED = Raw(400, {"error": {"code": "content_filter", "message": "It is too rude"}})


@pytest.fixture
def endpoint(inbox, tiny, monkeypatch):
    """It answers truly. Its `waits` are those that were asked for, and not waited."""
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with standing_in(lambda text, _: {"label": inbox[text]}) as server:
        server.command = ["label", "inbox.csv", "--output", "out.csv", "--classes", "classes.txt"]
        server.command += ["--base", tiny, *server.flags, "--count"]
        server.waits = []
        monkeypatch.setattr(llm, "sleep", server.waits.append)
        yield server


def test_faults_lose_no_answer_and_repeat_no_finished_call(endpoint, inbox):
    endpoint.faults = {
        2: Raw(429, ""),
        4: HANG_UP,
        6: f"It is billing, I think, {KEY}",
        7: "None of these",
        9: Raw(401, {"error": {"message": f"Bad {KEY}"}}),
    }
    stopped = run(*endpoint.command, 25)
    assert stopped.status == 2
    assert f"up to 25 texts to {endpoint.url}" in stopped.err
    assert "It is billing, I think" in stopped.err
    assert len(read_csv("out.csv")) == 6

    shown = succeeds(*endpoint.command, 25)
    assert "up to 19 texts" in shown.err
    assert "without a label: 1 text." in shown.out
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


def test_a_refused_text_is_passed_over_until_it_is_asked_for_again(endpoint, monkeypatch):
    monkeypatch.setattr(llm, "_TIMEOUT", 3)
    endpoint.faults = {1: FILTERED, 2: FILTERED, 3: FILTERED, 4: HANG, 6: Raw(400, "Odd")}
    shown = succeeds(*endpoint.command, 8)
    assert shown.err.count("It is too rude") == 1
    assert "without a label: 5 texts." in shown.out
    passed_over = [endpoint.calls[number - 1]["text"] for number in endpoint.faults]

    succeeds(*endpoint.command, 10)
    assert len({call["text"] for call in endpoint.calls}) == len(endpoint.calls) == 10
    succeeds(*endpoint.command, 10, "--ask-again")
    assert [call["text"] for call in endpoint.calls[10:]] == passed_over
    assert [bool(row["label"]) for row in read_csv("out.csv")] == [True] * 10


@pytest.mark.parametrize(
    ("reply", "calls", "mention"),
    [
        (Raw(400, {"error": "No such model"}), 3, "No such model"),
        (Raw(429, {"error": {"code": "insufficient_quota"}}), 1, "insufficient_quota"),
        (Raw(429, "Slow down", ()), 7, "Slow down"),
    ],
)
def test_an_endpoints_fault_ends_the_run_and_is_blamed_on_no_text(endpoint, reply, calls, mention):
    endpoint.faults = dict.fromkeys(range(2, 100), reply)
    assert mention in refusal(*endpoint.command, 90).partition("Error:")[2]
    assert len(endpoint.calls) == 1 + calls
    assert len(read_csv("out.csv")) == 1
    assert sum(endpoint.waits) > 60 if calls == 7 else not endpoint.waits


def test_it_never_overrules_what_a_person_has_typed_meanwhile(endpoint):
    def type_a_label(text, _):
        write_csv(Path("out.csv"), [[text, "mine", "", ""]], ["message", *OurColumns()[:3]])
        return {"label": "billing"}

    with standing_in(type_a_label) as other:
        succeeds(*endpoint.command, 1, *other.flags)
    assert [row["label"] for row in read_csv("out.csv")] == ["mine"]


def test_a_model_that_never_answers_with_a_class_is_not_asked_for_ever(endpoint):
    endpoint.faults = dict.fromkeys(range(2, 100), "Hello!")
    assert "Choose another model" in refusal(*endpoint.command, 90)
    assert len(endpoint.calls) == 1 + 20
