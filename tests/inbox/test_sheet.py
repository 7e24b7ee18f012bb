"""No answer is lost, and no cell that a person filled in is changed."""

import csv
from pathlib import Path

import pandas
import pytest

import attnserve
from attnserve._data.asked import Asked
from attnserve._inbox.journal import Journal
from attnserve._inbox.layout import Layout
from attnserve._inbox.sheet import Change, Sheet
from attnserve._system.reporter import Reporter
from attnserve._train.workspace import exclusive
from tests.helpers import read_csv, refusal, succeeds, write_csv
from tests.inbox.calls import Tab
from tests.servers import labelling


def opened(path):
    journal = Journal(Path(path), Reporter())
    sheet = Sheet(journal, Layout(["text"], ["text"], False), [Asked()], Reporter())
    sheet.sync()
    return sheet


def give(sheet, text, label, by="person"):
    record = {"text": text, "reason": "random"}
    return sheet.answer([Change(sheet.columns[0], record, (label,), by)])


def labels_in(path):
    return {row["text"]: row["label"] for row in read_csv(path)}


def edit(path, text, /, **cells):
    rows = [row | cells if row["text"] == text else row for row in read_csv(path)]
    write_csv(Path(path), [row.values() for row in rows], list(rows[0]))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_the_file_says_that_a_text_has_several_labels(suffix, inbox, tiny):
    with labelling("inbox.csv", f"out{suffix}", base=tiny, multi_label=True) as page:
        Tab(page).answer(["billing", "login"])
    Path(f"out{suffix}").rename(copy := f"copy{suffix}")  # without its journal
    with labelling("inbox.csv", copy, base=tiny) as page:
        (tab := Tab(page)).answer(["login", "shipping"])
        assert "no class" in tab.offer(["login", "other"])
        tab.answer([])
    assert (tab.classes(), tab.state["labelled"]) == ({"billing": 1, "login": 2, "shipping": 1}, 3)
    assert "--multi-label" in tab.commands()[0]
    assert "Add --multi-label" in refusal("inspect", copy)
    shown = succeeds("inspect", copy, "--multi-label", "--json").out
    assert '"rows": 3' in shown
    assert '{"login": 2, "billing": 1, "shipping": 1}' in shown


def test_a_stale_save_loses_no_answer_during_a_run_or_after_it(inbox, tiny):
    out = Path("out.csv")
    with labelling("inbox.csv", out, base=tiny) as page:
        tab = Tab(page)
        for number in range(13):
            tab.answer("billing")
            if number == 2:
                stale = out.read_bytes()
            elif number in (6, 12):
                out.write_bytes(stale)
        assert tab.send("/finish") is None
        assert tab.state["labelled"] == len(read_csv(out)) == 13
    whole = read_csv(out)
    out.write_bytes(stale)
    with labelling("inbox.csv", out, base=tiny):
        assert read_csv(out) == whole


def test_what_a_person_changes_in_the_file_stays(tmp_path):
    sheet = opened(path := tmp_path / "s.csv")
    give(sheet, "a", "x"), give(sheet, "b", "x"), give(sheet, "c", "x", by="model:m")
    edit(path, "a", label="y"), edit(path, "b", label=""), edit(path, "c", label="z")
    give(sheet, "d", "x")
    assert labels_in(opened(path).path) == {"a": "y", "b": "", "c": "z", "d": "x"}
    assert {row["labelled_by"] for row in read_csv(path)} == {"person"}


def test_an_answer_that_is_changed_back_in_the_file_is_not_taken_for_a_stale_one(tmp_path):
    sheet = opened(path := tmp_path / "s.csv")
    give(sheet, "a", "x"), give(sheet, "a", "y"), give(sheet, "b", "x")
    edit(path, "a", label="x")
    assert labels_in(opened(path).path) == {"a": "x", "b": "x"}


def test_a_text_that_was_edited_and_an_answer_that_was_withdrawn_do_not_come_back(tmp_path):
    sheet = opened(path := tmp_path / "s.csv")
    give(sheet, "from Ann", "x"), give(sheet, "b", "x")
    stale = path.read_bytes()
    edit(path, "from Ann", text="from NAME", label="y"), edit(path, "b", label="")
    give(sheet, "c", "x")
    kept = [row for row in read_csv(path) if row["label"]]
    write_csv(path, [row.values() for row in kept], list(kept[0]))
    assert labels_in(opened(path).path) == {"from NAME": "y", "c": "x"}
    path.write_bytes(stale)
    assert labels_in(opened(path).path) == {"from NAME": "y", "b": "x", "c": "x"}


def test_a_file_that_was_emptied_gets_its_answers_back(tmp_path):
    give(opened(path := tmp_path / "s.csv"), "a", "x")
    path.write_bytes(b"")
    assert labels_in(opened(path).path) == {"a": "x"}


def test_a_colleagues_file_that_is_copied_over_it_loses_no_answer(tmp_path):
    give(opened(ours := tmp_path / "s.csv"), "my parcel", "x")
    give(opened(theirs := tmp_path / "t.csv"), "a refund", "y")
    ours.write_bytes(theirs.read_bytes())
    assert labels_in(opened(ours).path) == {"a refund": "y", "my parcel": "x"}


def test_an_undone_answer_and_an_overruled_one_do_not_come_back(tmp_path):
    sheet = opened(path := tmp_path / "s.csv")
    give(sheet, "a", "x", by="model:m")
    wrong, stale = give(sheet, "b", "x"), path.read_bytes()
    sheet.undo(wrong), give(sheet, "a", "y")
    assert labels_in(path) == {"a": "y"}
    path.write_bytes(stale)
    assert labels_in(opened(path).path) == {"a": "y"}


def test_cells_and_columns_of_ones_own_are_written_back_as_they_are(tmp_path):
    header = ["Text", "LABEL", "suggested_label", "reason", "group", "", "note", "note"]
    rows = [
        ["'=a", "[]", "", "varied", "", "=LEN(A2)", "007", "-"],
        ["b", "x; y ", "", "varied", "", "", "two\nlines", "@ann"],
        ["", "", "", "", "", "=SUM(F2:F3)", "", ""],
    ]
    give(opened(path := write_csv(tmp_path / "s.csv", rows, header)), "c", "x")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert [row[:8] for row in csv.reader(file)][:4] == [header, *rows]


def test_the_types_of_ones_own_columns_stay(tmp_path):
    give(opened(path := tmp_path / "s.parquet"), "a", "x")
    pandas.read_parquet(path).assign(minutes=[1.5]).to_parquet(path)
    give(opened(path), "b", "y")
    assert pandas.read_parquet(path)["minutes"].tolist()[0] == 1.5


def test_an_answer_that_could_not_be_written_comes_with_the_next(tmp_path, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Permission denied")

    give(sheet := opened(path := tmp_path / "s.csv"), "a", "x")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", locked)
        give(sheet, "b", "x")
        assert "close it there" in sheet.fault
        with pytest.raises(attnserve.AttnserveError, match="close it there"):
            sheet.sync()
    with (tmp_path / ".s.csv.journal").open("a") as journal:
        journal.write('\n{"text": ["te')  # as a crash would leave it
    give(opened(path), "c", "x")
    assert list(labels_in(opened(path).path)) == ["a", "b", "c"]


def test_the_journal_is_as_private_as_its_file(tmp_path):
    give(sheet := opened(path := tmp_path / "s.csv"), "a", "x")
    for mode in (0o664, 0o600):
        path.chmod(mode)
        give(sheet, oct(mode), "x")
        assert {file.stat().st_mode for file in tmp_path.iterdir()} == {path.stat().st_mode}


def test_a_file_that_is_removed_comes_back_during_a_run_and_starts_anew_after_it(tmp_path):
    give(sheet := opened(path := tmp_path / "s.csv"), "a", "x")
    path.unlink()
    sheet.sync()
    assert labels_in(path) == {"a": "x"}
    path.unlink()
    give(opened(path), "b", "x")
    assert labels_in(path) == {"b": "x"}
    assert '"a"' in (tmp_path / ".s.csv.journal.old").read_text()


@pytest.mark.parametrize("cells", [{"label": "[]"}, {"id": "mine"}])
def test_suggest_replaces_only_a_file_that_is_as_it_left_it(cells, inbox, tiny):
    command = ["suggest", "inbox.csv", "--base", tiny, "--count", 5, "--output", "s.csv"]
    succeeds(*command), succeeds(*command, "--seed", 1)
    first, *rest = read_csv("s.csv")
    write_csv(Path("s.csv"), [row.values() for row in [first | cells, *rest]], list(first))
    assert "would be lost" in refusal(*command)
    assert read_csv("s.csv")[0] == first | cells


def test_a_link_and_its_file_share_one_lock(tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "real.csv")
    refused = pytest.raises(attnserve.AttnserveError, match="Another run")
    with exclusive(tmp_path / "real.csv"), refused, exclusive(tmp_path / "link.csv"):
        pass
