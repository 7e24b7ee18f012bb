"""What the labelling page calls."""

import threading
from pathlib import Path

from attnserve._train import vectors
from tests.helpers import linux_only, read_csv, refusal, run, write_csv
from tests.inbox.calls import Tab
from tests.servers import labelling, wait_until


def test_only_its_own_page_with_the_token_gets_in(inbox, tiny):
    with labelling("inbox.csv", "out.csv", base=tiny) as page:
        tab = Tab(page)
        assert page.get("/state", params={"token": "wrong"}).status_code == 403
        assert page.get("/answers", params={"token": ""}).status_code == 403
        assert page.get("/state", headers={"Host": "example.com:80"}).status_code == 403
        assert page.post("/undo", headers={"Origin": "http://example.com"}).status_code == 403
        assert "one label" in tab.offer(["a", "b"])
        assert "from 1 to 80" in tab.offer(" ")
        assert "no such" in tab.offer("a", "b")
        assert "no such" in tab.send("/answer", row=-1)
        tab.answer("billing")
        assert [row["label"] for row in read_csv("out.csv")] == ["billing"]


@linux_only
def test_it_listens_where_it_is_told(inbox, tiny):
    with labelling("inbox.csv", "out.csv", base=tiny, host="127.0.0.2") as page:
        assert page.address.startswith("http://127.0.0.2:")
        assert Tab(page).text in inbox
        taken = ["--host", "127.0.0.2", "--port", page.base_url.port]
        assert "cannot be used" in refusal("label", "inbox.csv", "--output", "o.csv", *taken)


def test_it_learns_and_goes_on_later(inbox, tiny):
    for total in (30, 60):
        with labelling("inbox.csv", "out.csv", base=tiny, classes="classes.txt") as page:
            tab = Tab(page)
            assert tab.state["labelled"] == total - 30
            tab.label(30, inbox)
    rows = read_csv("out.csv")
    assert len({row["message"] for row in rows}) == 60
    with labelling("inbox.csv", "out.csv", base=tiny) as page:
        estimate = wait_until(lambda: Tab(page).state["questions"][0]["estimate"])
        assert estimate["rows"] == sum(row["reason"] == "random" for row in rows) >= 12
        assert estimate["accuracy"] > 0.6


def test_random_texts_are_labelled_while_the_inbox_is_embedded(inbox, tiny, monkeypatch):
    gate, real = threading.Event(), vectors.embeddings
    monkeypatch.setattr(vectors, "embeddings", lambda *given: gate.wait(60) and real(*given))
    with labelling("inbox.csv", "out.csv", base=tiny, classes="classes.txt") as page:
        tab = Tab(page)
        for _ in range(12):
            assert (tab.state["is_reading"], tab.state["current"]["reason"]) == (True, "random")
            tab.label(1, inbox)
        tab.edit_class("login", "access")
        gate.set()
        wait_until(lambda: tab.poll()["questions"][0]["estimate"])
        tab.answer("access")
        assert (tab.state["is_reading"], tab.state["current"]["reason"]) == (False, "varied")
        assert sorted(tab.state["current"]["likeliest"][0]) == ["access", "billing", "shipping"]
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
        tab, shown = Tab(page), 0
        while tab.text:
            if tab.text == wrong:
                [proposal] = tab.state["current"]["proposals"]
                assert (proposal["labels"], proposal["llm"]) == (["billing"], "m")
                tab.answer("shipping"), tab.send("/undo")
                assert {row["labelled_by"] for row in read_csv("out.csv")} == {"model:m"}
            tab.answer(*["login"] * (tab.text == wrong))
            shown += 1
    assert shown < 40
    by_person = [
        (x["message"], x["label"]) for x in read_csv("out.csv") if x["labelled_by"] == "person"
    ]
    assert by_person == [(wrong, "login")]
    assert all(row["label"] == inbox[row["message"]] for row in read_csv("out.csv"))
