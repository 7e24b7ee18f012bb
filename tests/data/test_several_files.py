"""Several files, rows without a label, and a column of corrections."""

import csv
import json

import pandas
import pytest

import attnserve
from attnserve._data.options import DataOptions
from attnserve._data.several import load_dataset, sources_in
from attnserve._system.reporter import Reporter
from tests.helpers import CUES, refusal, succeeds, tickets, write_csv

ROWS = list(dict(tickets(24)).items())


def read(data, **options):
    found = load_dataset(
        sources_in(data), DataOptions(**options).reading(), Reporter()
    ).by_question[0]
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
    assert load_dataset([first, second], options, Reporter()).by_question[0].groups[-2:] == [
        "t1",
        "",
    ]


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
    assert "'predicted_label' --label-column 'correction'" in refusal("inspect", routed)

    files = [write_csv(tmp_path / "old.csv", [("-my refund", "billing"), *ROWS]), routed]
    columns = ["predicted_label", "correction"]
    assert [y for text, y in read(files, label_column=columns) if "-my" in text] == ["login"]
    model = attnserve.train(files, tmp_path / "m.onnx", label_column=columns, epochs=1)
    answered = sum(not row[header.index("abstain")] for row in rows[1:])
    assert (model.labels, model.rows) == (tuple(CUES), len(ROWS) + 1 + answered)
    assert model.verdict.model_labelled_rows == answered


ROUTED = ("text", "predicted_label", "abstain", "correction")


@pytest.mark.parametrize("columns", [ROUTED[1::2], ROUTED[:0:-2]])
def test_a_models_answer_overrules_no_person_and_is_none_where_it_abstained(columns, tmp_path):
    cells = [(ROWS[0][0], "guess", "", ""), ("b", "guess", "unsure", ""), ("c", "guess", "", "")]
    routed = write_csv(tmp_path / "r.csv", [*cells, ("d", "guess", "unsure", "fixed")], ROUTED)
    files = [write_csv(tmp_path / "p.csv", ROWS), routed]
    found = load_dataset(
        files, DataOptions(label_column=columns).reading(), Reporter()
    ).by_question[0]
    assert list(zip(found.texts, found.labels, strict=True)) == [
        *ROWS,
        ("c", "guess"),
        ("d", "fixed"),
    ]
    assert (found.unlabelled, list(found.model_labelled)) == (["b"], [len(ROWS)])


def test_a_correction_takes_the_place_of_all_of_a_models_several_labels(tmp_path):
    cells = [("a", '["x", "y"]', "", "z"), ("b", '["x", "y"]', "", ""), ("c", '["x"]', "", "[]")]
    header = ("text", "predicted_labels", "abstain", "correction")
    found = read(
        write_csv(tmp_path / "r.csv", cells, header), label_column=header[1::2], multi_label=True
    )
    assert found == [("a", ("z",)), ("b", ("x", "y")), ("c", ())]


@pytest.mark.parametrize("name", ["Predicted Label", "predicted_label_2", "suggested_label"])
def test_a_column_of_ours_is_never_taken_for_the_label(name, tmp_path):
    assert "a model's answers" in refusal(
        "inspect", write_csv(tmp_path / "d.csv", ROWS, ("text", name))
    )
    assert inspected(tmp_path / "d.csv", "--label-column", name)["model_labelled"] == len(ROWS)


def test_labels_are_renamed_merged_and_removed(tmp_path):
    data = write_csv(tmp_path / "d.csv", [*ROWS, ("rich", ">=50K")])
    flags = ["--rename", "BILLING=Login", "--rename", ">=50K=high", "--remove", "shipping"]
    assert inspected(data, *flags)["labels"] == {"Login": 16, "high": 1}
    swapped = dict(read(data, rename={"billing": "login", "login": "billing"}))
    assert [swapped[text] for text, _ in ROWS[:3]] == ["login", "billing", "shipping"]
    later = write_csv(tmp_path / "e.csv", [(ROWS[0][0], "gone")])
    assert ROWS[0][0] not in dict(read([data, later], remove="gone"))
    several = [("a", ["x", "y"]), ("b", ["z"]), ("c", ["x", "z"])]
    found = read(several, multi_label=True, rename=["y=x"], remove=["z"])
    assert found == [("a", ("x",)), ("b", ()), ("c", ("x",))]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rename", "biling=x"], "--rename names 'biling', which is no label here"),
        (["--remove", "biling"], "There are 'billing', 'login', 'shipping'"),
        (["--rename", "billing"], "must be OLD=NEW"),
        (["--rename", "billing=a", "--rename", "billing=b"], "two new names"),
        (["--rename", "billing=a", "--remove", "billing"], "Choose one"),
    ],
)
def test_a_slip_in_renaming_is_refused(flags, cause, tmp_path):
    assert cause in refusal("inspect", write_csv(tmp_path / "d.csv", ROWS), *flags)


def test_renaming_reaches_the_classes_and_the_dev_rows(tmp_path):
    options = {"rename": {"billing": "money"}, "remove": ["login"], "epochs": 1}
    model = attnserve.train(
        ROWS, tmp_path / "m.onnx", classes=CUES.keys(), dev=tickets(30, 1), **options
    )
    assert model.labels == ("money", "shipping")
    assert (model.verdict.rows, model.verdict.abstentions.off_topic_rows) == (20, 0)
