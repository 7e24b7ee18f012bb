"""Several files, rows without a label, and a column of corrections."""

import csv
import json

import pandas
import pytest

import attnserve
from attnserve._data.options import DataOptions
from attnserve._data.several import load_several, sources_in
from attnserve._system.reporter import Reporter
from tests.helpers import refusal, succeeds, tickets, write_csv

ROWS = list(dict(tickets(24)).items())


def read(data, **options):
    found = load_several(sources_in(data), DataOptions(**options).reading(), Reporter())
    return list(zip(found.texts, found.labels, strict=True))


def inspected(*words):
    return json.loads(succeeds("inspect", *words, "--json").out)


def test_each_file_is_read_by_its_own_columns_and_the_later_label_wins(tmp_path):
    first = write_csv(tmp_path / "a.csv", ROWS)
    later = [("LOGIN", f" {ROWS[0][0].upper()}"), ("", ROWS[1][0]), ("other", "quite new")]
    frame = pandas.DataFrame(later, columns=["Category", "Message"])
    assert read([first, frame]) == [*ROWS[1:], (later[0][1], "login"), ("quite new", "other")]
    assert [text for text, _ in read([frame, first])] == ["quite new", *dict(ROWS)]


def test_a_named_column_need_be_in_only_one_file(tmp_path):
    first = write_csv(tmp_path / "a.csv", ROWS)
    second = write_csv(tmp_path / "b.csv", [("new", "x", "y")], ("text", "label", "queue"))
    assert read([first, second], label_column="queue") == [*ROWS, ("new", "y")]
    assert "None of the files has the column 'qeue'" in refusal(
        "inspect", first, second, "--label-column", "qeue"
    )


def test_a_corrected_row_stays_in_its_group(tmp_path):
    first = write_csv(
        tmp_path / "a.csv", [(*row, "t1") for row in ROWS], ("text", "label", "thread")
    )
    second = write_csv(tmp_path / "b.csv", [(ROWS[0][0], "login"), ("new", "login")])
    options = DataOptions(group_column="thread").reading()
    assert load_several([first, second], options, Reporter()).groups[-2:] == ["t1", ""]


@pytest.mark.parametrize("header", [("text", "label"), ("Message", "Team")])
def test_rows_without_a_label_are_counted_however_many(tmp_path, header):
    inbox = [(text, "") for text, _ in tickets(200, seed=1)]
    found = inspected(write_csv(tmp_path / "d.csv", [*ROWS, *inbox], header))
    assert (found["rows"], found["unlabelled"], found["skipped"]) == (len(ROWS), 200, 0)


def test_only_one_of_the_files_needs_labels(tmp_path):
    inbox = write_csv(tmp_path / "inbox.csv", [("nobody has seen this", "")])
    assert inspected(write_csv(tmp_path / "d.csv", ROWS), inbox)["unlabelled"] == 1
    for files in ([inbox], [inbox, inbox]):
        assert "has a label" in refusal("inspect", *files)


@pytest.mark.parametrize("labels", [("billing", "login"), ("0", "1"), ("@home", "=away")])
def test_the_last_filled_label_column_counts(tmp_path, labels):
    a, b = labels
    cells = [("one", a, ""), ("two", a, b), ("three", "", a), ("four", b, " "), ("five", "", "")]
    data = write_csv(tmp_path / "d.csv", cells, ("text", "guess", "fix"))
    expected = [("one", a), ("two", b), ("three", a), ("four", b)]
    assert read(data, label_column=["guess", "fix"]) == expected


def test_a_routed_file_with_corrections_trains_as_it_is(trained, tmp_path):
    texts = ["-my refund", *(text for text, _ in tickets(30, seed=4))]
    inbox, routed = write_csv(tmp_path / "in.csv", zip(texts), ["text"]), tmp_path / "routed.csv"
    succeeds("classify", trained / "rnn.onnx", "--input", inbox, "--output", routed)
    with routed.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    fixed = [[*row, "login" * (number == 0)] for number, row in enumerate(rows)]
    write_csv(routed, fixed, [*header, "correction"])
    assert any("'correction' may correct" in text for text in inspected(routed)["warnings"])

    files = [write_csv(tmp_path / "old.csv", [("-my refund", "billing"), *ROWS]), routed]
    columns = ["predicted_label", "correction"]
    assert [y for text, y in read(files, label_column=columns) if "-my" in text] == ["login"]
    model = attnserve.train(files, tmp_path / "m.onnx", label_column=columns, epochs=1)
    assert (model.labels, model.rows) == (("billing", "login", "shipping"), len(ROWS) + len(texts))
