"""What the labelling page calls."""

import threading
from pathlib import Path

from attnserve._train import vectors
from tests.helpers import read_csv, refusal, run, write_csv
from tests.servers import labelling, wait_until


def answer(page, state, *labels):
    return page.post("/answer", json={"row": state["current"]["row"], "labels": labels})


def test_only_its_own_page_with_the_token_gets_in(inbox, tiny):
    with labelling("inbox.csv", "out.csv", base=tiny) as page:
        state = page.get("/state").json()
        assert page.get("/state", params={"token": "wrong"}).status_code == 403
        assert page.get("/state", headers={"Host": "example.com:80"}).status_code == 403
        assert page.post("/undo", headers={"Origin": "http://example.com"}).status_code == 403
        assert answer(page, state, "a", "b").status_code == 409
        assert answer(page, state, " ").status_code == 409
        assert answer(page, state, "billing").status_code == 200
        assert "another tab" in answer(page, state, "login").text
        assert [row["label"] for row in read_csv("out.csv")] == ["billing"]


def test_it_learns_and_goes_on_later(inbox, tiny):
    for total in (30, 60):
        with labelling("inbox.csv", "out.csv", base=tiny, classes="classes.txt") as page:
            state = page.get("/state").json()
            assert state["labelled"] == total - 30
            for _ in range(30):
                state = answer(page, state, inbox[state["current"]["text"]]).json()
    rows = read_csv("out.csv")
    assert len({row["message"] for row in rows}) == 60
    with labelling("inbox.csv", "out.csv", base=tiny) as page:
        wait_until(lambda: page.get("/state").json()["estimate"])
        state = page.get("/state").json()
        assert state["estimate"]["rows"] == sum(row["reason"] == "random" for row in rows) >= 12
        assert state["estimate"]["accuracy"] > 0.6


def test_random_texts_are_labelled_while_the_inbox_is_embedded(inbox, tiny, monkeypatch):
    gate, real = threading.Event(), vectors.embeddings
    monkeypatch.setattr(vectors, "embeddings", lambda *given: gate.wait(60) and real(*given))
    with labelling("inbox.csv", "out.csv", base=tiny, classes="classes.txt") as page:
        state = page.get("/state").json()
        for _ in range(12):
            assert (state["is_reading"], state["current"]["reason"]) == (True, "random")
            state = answer(page, state, inbox[state["current"]["text"]]).json()
        gate.set()
        wait_until(lambda: page.get("/state").json()["estimate"])
        state = answer(page, state, "login").json()
        assert (state["is_reading"], state["current"]["reason"]) == (False, "varied")
    assert len({row["message"] for row in read_csv("out.csv")}) == 13


def test_a_base_that_cannot_be_had_ends_the_page_with_its_cause(inbox):
    Path("empty").mkdir()
    assert "no config.json" in refusal("label", "inbox.csv", "--output", "o.csv", "--base", "empty")
    assert "Open" not in run("label", "inbox.csv", "--output", "o.csv", "--base", "./absent").out


def test_review_shows_what_a_model_got_wrong_and_a_person_overrules_it(inbox, tiny):
    wrong = next(text for text, label in inbox.items() if label == "login")
    rows = [(x, "billing" if x == wrong else inbox[x], "", "random", "model:m") for x in inbox]
    write_csv(
        Path("out.csv"), rows, ("message", "label", "suggested_label", "reason", "labelled_by")
    )
    with labelling("inbox.csv", "out.csv", base=tiny, review=True) as page:
        state, shown = page.get("/state").json(), 0
        while state["current"]:
            state, shown = (
                answer(page, state, *["login"] * (state["current"]["text"] == wrong)).json(),
                shown + 1,
            )
    assert shown < 40
    by_person = [
        (x["message"], x["label"]) for x in read_csv("out.csv") if x["labelled_by"] == "person"
    ]
    assert by_person == [(wrong, "login")]
    assert all(row["label"] == inbox[row["message"]] for row in read_csv("out.csv"))
