"""Several people label at once."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from attnserve._inbox import tabs
from tests.helpers import read_csv, write_csv
from tests.inbox.calls import Tab
from tests.servers import labelling


@pytest.fixture
def page(inbox, tiny):
    with labelling("inbox.csv", "out.csv", base=tiny, classes="classes.txt") as page:
        yield page


def saved():
    return {row["message"]: row["label"] for row in read_csv("out.csv")}


def test_each_tab_has_texts_of_its_own_and_no_answer_is_lost(page, inbox):
    with ThreadPoolExecutor(3) as people:
        each = list(people.map(lambda name: Tab(page, name).label(20, inbox), "abc"))
    assert saved() == {text: inbox[text] for texts in each for text in texts}
    assert len(saved()) == 60


def test_undo_takes_back_only_the_tabs_own_answers(page):
    one, two = Tab(page, "one"), Tab(page, "two")
    first, theirs, waiting = one.answer("billing"), two.answer("login"), one.text
    for _ in range(2):
        one.send("/undo")
    assert (saved(), one.text, one.state["last"]) == ({theirs: "login"}, first, None)
    assert two.poll()["last"]["text"] == theirs
    one.answer("shipping")
    assert one.text == waiting

    two.answer("login", text=two.listed()[0])
    assert "changed since" in one.send("/undo")
    assert saved() == {theirs: "login", first: "login"}


def test_a_call_that_comes_twice_or_late_is_carried_out_once(page):
    tab = Tab(page)
    first = tab.state["current"]
    assert tab.offer("billing", number=1) is None
    second = tab.text
    assert (tab.offer("billing", text=first, number=1), tab.text) == (None, second)
    tab.offer("login", number=2)
    for _ in range(2):
        tab.send("/undo", 3)
    assert (saved(), tab.text) == ({first["text"]: "billing"}, second)
    tab.send("/undo", 4), tab.offer("billing", text=first, number=1)
    assert saved() == {}
    assert "one label" in tab.offer(["a", "b"], number=5) == tab.offer(["a", "b"], number=5)


def test_the_text_of_a_tab_that_is_gone_goes_to_another_and_neither_overrules(page, monkeypatch):
    closed, asleep = Tab(page, "closed"), Tab(page, "asleep")
    closed.send("/leave")
    other = Tab(page, "other")
    assert other.text == closed.text
    with monkeypatch.context() as patch:
        patch.setattr(tabs, "_GONE_AFTER_SECONDS", 0)
        other.answer("login")
    assert other.answer("billing") == asleep.text
    assert "Someone else has just answered this text: billing" in asleep.offer("login")
    assert asleep.offer("billing") is None
    assert saved() == {closed.text: "login", other.state["last"]["text"]: "billing"}


def test_finish_ends_the_command_only_in_the_last_tab(page):
    one, two = Tab(page, "one"), Tab(page, "two")
    left = one.text
    one.send("/finish")
    assert (one.state["has_stopped"], one.state["other_tabs"]) == (False, 1)
    two.answer("login")
    assert two.text == left
    two.send("/finish")
    assert two.state["has_stopped"]


def test_skipped_texts_are_counted_and_can_be_seen_again_after_a_restart(inbox, tiny):
    pool = write_csv(Path("few.csv"), zip(list(inbox)[:3]), ["message"])
    with labelling(pool, "out.csv", base=tiny) as page:
        tab = Tab(page)
        skipped, _ = {tab.answer(), tab.answer()}, tab.answer("login")
    with labelling(pool, "out.csv", base=tiny) as page:
        tab, other = Tab(page), Tab(page, "other")
        assert (tab.text, tab.state["labelled"], tab.state["skipped"]) == (None, 1, 2)
        assert {row["text"] for row in tab.listed(skipped=True)} == skipped
        tab.send("/skipped")
        assert "Another tab" in other.send("/skipped")
        assert {tab.answer(), tab.answer("billing")} == skipped
        assert (tab.text, other.text, tab.state["skipped"]) == (None, None, 1)
