"""Earlier answers and classes are changed in the page."""

from collections import Counter
from pathlib import Path

import pytest

from attnserve._data.classes import load_classes
from attnserve._system.reporter import Reporter
from tests.helpers import read_csv, refusal, write_csv
from tests.inbox.calls import Tab
from tests.servers import labelling


@pytest.fixture
def start(inbox, tiny):
    def start(output="out.csv", **options):
        return labelling("inbox.csv", output, base=tiny, **{"classes": "classes.txt"} | options)

    return start


def saved():
    return [row["label"] for row in read_csv("out.csv")]


def described(tab):
    return {x["label"]: x["description"] for x in tab.state["questions"][0]["classes"]}


def test_any_answer_can_be_found_and_changed_after_a_restart(start, inbox):
    with start() as page:
        texts = Tab(page).label(12, inbox)
    before = read_csv("out.csv")
    with start() as page:
        tab = Tab(page)
        assert [row["text"] for row in tab.listed()] == texts[::-1]
        assert (len(tab.listed(count=5)), tab.get("/answers", count=5)["total"]) == (5, 12)
        logins = [text for text in texts[::-1] if inbox[text] == "login"]
        assert [row["text"] for row in tab.listed(label="login")] == logins
        wanted = set(texts[1].split())
        found = tab.listed(search=" ".join(wanted).upper())
        assert all(word in row["text"] for row in found for word in wanted)
        [second], shown = [row for row in found if row["text"] == texts[1]], tab.text
        tab.answer("other", text=second)
        assert (tab.text, tab.state["last"]["answers"]) == (shown, [["other"]])
        assert read_csv("out.csv") == [before[0], before[1] | {"label": "other"}, *before[2:]]
        tab.answer(None, text=tab.state["last"])
        assert (tab.state["labelled"], tab.state["skipped"]) == (11, 1)
        tab.send("/undo"), tab.send("/undo")
        assert (read_csv("out.csv"), tab.text) == (before, shown)


def test_undo_keeps_a_row_in_which_a_person_has_typed(start):
    with start() as page:
        (tab := Tab(page)).answer("login"), tab.answer("login")
        first, second = read_csv("out.csv")
        write_csv(
            Path("out.csv"), [[*first.values(), "ask Ann"], second.values()], [*first, "note"]
        )
        tab.send("/undo"), tab.send("/undo"), tab.answer("billing")
    [row] = read_csv("out.csv")
    assert (row["id"], row["label"], row["note"]) == (first["id"], "billing", "ask Ann")


def test_the_classes_stay_when_their_flag_is_forgotten(start):
    with start() as page:
        (tab := Tab(page)).answer("shipping")
    assert not Path("out-classes.csv").exists()
    with start(classes=None) as page:
        again = Tab(page)
    assert list(described(again).items()) == list(described(tab).items())
    assert "out-classes.csv" in again.commands()[0]


def test_an_edit_in_a_spreadsheet_shows_in_the_page(start):
    with start() as page:
        (tab := Tab(page)).answer("login")
        [row] = read_csv("out.csv")
        write_csv(Path("out.csv"), [(row | {"label": "Gifts"}).values()], list(row))
        tab.poll()
        assert tab.classes() == {"billing": 0, "login": 0, "shipping": 0, "Gifts": 1}


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_changes_of_classes_outlast_a_restart_and_touch_no_file_of_the_users(start, output):
    listed = Path("classes.txt").read_bytes()
    with start(output) as page:
        tab = Tab(page)
        for label in ("billing", "biling", "login", "shipping", "=spam"):
            tab.answer(label)
        tab.edit_class("biling", "BILLING")
        tab.edit_class("login", "Sign-in", description="A password; a code, or\n'two'")
        tab.edit_class("shipping", None)
        tab.edit_class(None, "-", description="=1+1")
        assert "already" in tab.send("/class", new="sign-in")
        assert "was removed" in tab.offer("shipping")
        tab.answer("login")  # from a tab that has not yet heard of its new name
    with start(output) as page:
        again = Tab(page)
    for own in (tab, again):
        assert own.classes() == {"billing": 2, "Sign-in": 2, "=spam": 1, "-": 0}
        assert (described(own)["-"], own.state["skipped"]) == ("=1+1", 1)
        assert described(own)["Sign-in"] == "A password; a code, or 'two'"
    assert load_classes("out-classes.csv", Reporter()) == described(tab)
    assert Path("classes.txt").read_bytes() == listed


def test_a_description_that_is_edited_in_either_file_counts(start):
    write_csv(Path("out-classes.csv"), [["mine", "not ours to write"]], None)
    with start() as page:
        Tab(page).edit_class("login", "access", description="From the page")
    ours = Path("out-classes-2.csv")
    ours.write_bytes(ours.read_bytes().replace(b"parcel", b"packet"))
    Path("classes.txt").write_text(Path("classes.txt").read_text().replace("invoice", "bill"))
    with start() as page:
        found = [text.split()[0] for text in described(Tab(page)).values()]
    assert found == ["bill", "From", "packet"]
    assert list(load_classes("out-classes.csv", Reporter(), 1)) == ["mine"]


def test_a_merge_and_a_new_class_are_undone_and_a_stale_copy_undoes_neither(start):
    with start() as page:
        tab = Tab(page)
        tab.answer("billing"), tab.answer("login")
        before, stale = (read_csv("out.csv"), described(tab)), Path("out.csv").read_bytes()
        tab.answer("lgoin"), tab.edit_class("login", "billing")
        assert tab.state["last"] == {"change": "Merged “login” into “billing”"}
        Path("out.csv").write_bytes(stale)
        tab.answer("shipping")
        assert saved() == ["billing", "billing", "lgoin", "shipping"]
        for _ in range(3):
            tab.send("/undo")
        assert (read_csv("out.csv"), described(tab)) == before

        tab.edit_class("login", "access"), Tab(page, "two").edit_class("billing", "bills")
        assert "cannot be undone" in tab.send("/undo")
        assert "just been renamed" in tab.send("/class", old="billing", new="money")
        assert saved() == ["bills", "access"]


def test_with_several_labels_a_text_keeps_its_others(start):
    with start(multi_label=True) as page:
        tab = Tab(page)
        for labels in (["billing", "login"], ["login"], ["shipping", "billing"], ["shipping"]):
            tab.answer(labels)
        tab.edit_class("login", "billing"), tab.edit_class("shipping", "other")
        assert saved() == ['["billing"]'] * 3 + ['["other"]']
        tab.edit_class("billing", None)
        assert Counter(saved()) == {"": 3, '["other"]': 1}
        assert tab.state["skipped"] == 3


def test_a_renamed_class_keeps_an_llms_name_on_its_rows(start, inbox):
    rows = [(text, inbox[text], "", "random", "model:m") for text in list(inbox)[:3]]
    columns = "message", "label", "suggested_label", "reason", "labelled_by"
    write_csv(Path("out.csv"), rows, columns)
    with start() as page:
        Tab(page).edit_class("login", "access")
    assert saved() == ["billing", "access", "shipping"]
    assert {row["labelled_by"] for row in read_csv("out.csv")} == {"model:m"}


def test_levels_keep_their_order(start):
    question = "urgency:ordered=low,normal,high"
    with start(question=question, classes=None) as page:
        (tab := Tab(page)).answer("low")
        tab.edit_class("low", "whenever")
        assert "next to each other" in tab.send("/class", old="high", new="whenever")
        assert "The levels are" in tab.send("/class", new="urgent")
        assert "old name" in tab.send("/class", old="high", new="low")
    flags = ["--question", question, "--classes", "classes.txt", "--output", "new.csv"]
    assert "has no level 'billing'" in refusal("label", "inbox.csv", *flags)
    for given in (question, None):
        with start(question=given, classes=None) as page:
            tab = Tab(page)
        assert tab.classes() == {"whenever": 1, "normal": 0, "high": 0}
        assert "urgency:ordered=whenever,normal,high" in tab.commands()[0]
