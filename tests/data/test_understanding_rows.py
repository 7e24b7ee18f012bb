"""Columns, faults in rows, and what `inspect` says of them."""

import json

import pytest

from attnserve import AttnserveError
from tests.data.files import read, rows_of, saved
from tests.data.test_formats import PLAIN, json_lines
from tests.helpers import csv_text, refusal, succeeds, tickets, write_csv

EXPORT_HEADER = ("Ticket ID", "Opened", "Subject", "Body", "Priority", "Team", "Customer")
EXPORT = [
    (
        f"T-{n}",
        f"2026-05-{n % 28 + 1:02}",
        f"About order {n}",
        text,
        "AB"[n % 2],
        label,
        f"c{n // 4}@mail.example",
    )
    for n, (text, label) in enumerate(tickets(60))
]


def with_lines(separator, **changed):
    lines = [separator.join(row) for row in [("text", "label"), *PLAIN]]
    for name, change in changed.items():
        index = int(name.removeprefix("line")) - 1
        lines[index] = change.format(lines[index], *PLAIN[index - 1])
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "changes",
    [
        {"line9": '"{0}'},
        {"line9": '"{0}', "line11": '"{0}'},
    ],
)
def test_an_unclosed_quote_in_a_csv_is_named_by_its_line(changes, tmp_path):
    with pytest.raises(AttnserveError, match="line 9: a quote"):
        read(saved(tmp_path, with_lines(",", **changes)))


def test_a_strict_parse_is_trusted(tmp_path):
    rows = [("1", "charged twice.\n1,500 are gone"), ("0", "thanks a lot"), ("1", "it is late")]
    assert len(rows_of(write_csv(tmp_path / "d.csv", rows, ("label", "text")))) == 3


def test_two_readings_that_are_about_as_likely_stop_with_the_flag(tmp_path):
    pairs = [(text, text[::-1], label) for text, label in tickets(30)]
    path = write_csv(tmp_path / "d.csv", pairs, ("sentence1", "sentence2", "label"))
    assert "--text-column" in refusal("inspect", path)
    replies = [(text, f"Thank you, we will see to this. {text}", y) for text, y in tickets(30)]
    path = write_csv(tmp_path / "d.csv", replies, ("Customer", "Agent", "label"))
    assert "any of 'Customer', 'Agent'" in refusal("inspect", path)
    path = write_csv(tmp_path / "d.csv", tickets(30), ("Tell us in your own words", "Team"))
    assert "--header or --no-header" in refusal("inspect", path)
    assert rows_of(path, header=True) == tickets(30)
    path = write_csv(
        tmp_path / "d.csv", [(*x, "urgent") for x in tickets(30)], ("text", *["label"] * 2)
    )
    assert "--multi-label" in refusal("inspect", path)


@pytest.mark.parametrize("changes", [{"line4": '"{0}'}, {"line4": '"{0}', "line7": '"{0}'}])
def test_a_stray_quote_in_a_tsv_is_named_and_swallows_nothing(changes, tmp_path):
    examples = read(saved(tmp_path, with_lines("\t", **changes)))
    assert examples.labels == [label for _, label in PLAIN]
    assert examples.texts[2] == '"' + PLAIN[2][0]
    assert "Line 4 has a bare quote" in examples.notices[0]


def test_skipped_rows_are_counted_with_reason_and_line(tmp_path):
    text = with_lines(",", line3=" ,{2}", line5="{1},", line6="oh, {0}", line8="text,label")
    found = json.loads(succeeds("inspect", saved(tmp_path, text), "--json").out)
    assert (found["rows"], found["skipped"], found["unlabelled"]) == (8, 3, 1)
    assert {reason["reason"]: reason["first"] for reason in found["skip_reasons"]} == {
        "has no text": ["line 3"],
        "has more cells than there are columns": ["line 6"],
        "repeats the header": ["line 8"],
    }


def test_a_large_share_of_skipped_rows_is_an_error(tmp_path):
    path = write_csv(tmp_path / "d.csv", [*tickets(30), *[("a", "b", "login")] * 10])
    assert "10 of its 40 rows cannot be used" in refusal("inspect", path)


def test_comments_that_were_left_blank_are_only_counted(tmp_path):
    examples = read(write_csv(tmp_path / "d.csv", [*tickets(30), *[("", "login")] * 40]))
    assert (len(examples.texts), examples.skips.counts) == (30, {"has no text": 40})


def test_a_question_shows_each_candidate_however_many_columns_there_are(tmp_path):
    header = [*(f"n{n}" for n in range(40)), "first answer", "second answer", "label"]
    rows = [(*range(n, n + 40), x, x[::-1], y) for n, (x, y) in enumerate(tickets(30))]
    message = refusal("inspect", write_csv(tmp_path / "d.csv", rows, header))
    assert all(repr(text) in message for text in rows[0][40:42])


def test_one_row_is_shown_as_it_was_read(trained, tmp_path):
    data = write_csv(tmp_path / "d.csv", [("my \x1b[31mparcel", "shipping"), *tickets(9)])
    shown = "One row, as it was read: 'my \\x1b[31mparcel'"
    assert f"{shown}, with the label 'shipping'" in succeeds("inspect", data).err
    assert shown in succeeds("classify", trained / "rnn.onnx", "--input", data).err


def test_json_faults_are_skipped_by_line(tmp_path):
    faults = [
        '{"text": "cut',
        '{"text": "a b", "label": NaN}',
        '{"text": "a", "label": ["x", "y"]}',
    ]
    examples = read(saved(tmp_path, json_lines(PLAIN) + "\n".join(faults)))
    assert list(examples.skips.places.values()) == [["line 13"], ["line 15"]]
    assert examples.unlabelled == ["a b"]
    assert "several labels (--multi-label" in list(examples.skips.counts)[1]


def test_labels_that_differ_in_case_or_spaces_are_one_class(tmp_path):
    rows = [("a b", "Spam"), ("c d", "spam "), ("e f", "Spam"), ("g h", "01"), ("i j", "1")]
    rows += [("k l", "Spam."), ("m n", "Ｓｐａｍ")]
    examples = read(write_csv(tmp_path / "d.csv", rows))
    assert examples.labels == ["Spam", "Spam", "Spam", "01", "1", "Spam", "Spam"]
    assert "'spam ' is read as 'Spam'" in examples.notices[0]


def test_an_ambiguous_label_is_refused_with_the_columns_shown(tmp_path):
    message = refusal("inspect", write_csv(tmp_path / "d.csv", EXPORT, EXPORT_HEADER))
    assert "could be any of 'Priority', 'Team'" in message
    assert "--label-column" in message
    assert "6. 'Team': 3 different values, such as 'billing'" in message


def test_the_choice_is_said_aloud_with_its_rivals(tmp_path):
    said = succeeds(
        "inspect", write_csv(tmp_path / "d.csv", EXPORT, EXPORT_HEADER), "--label-column", "team"
    ).err
    assert "text from 'Body', label from 'Team'" in said
    assert "other columns too: 'Subject'" in said


def test_without_a_header_a_name_beats_its_code_and_prose_beats_keywords(tmp_path):
    codes = {"billing": 101, "login": 102, "shipping": 103}
    rows = [
        (9000 + n, codes[label], label, text, "aa,bb,cc,dd," * 9 + "e")
        for n, (text, label) in enumerate(tickets(30))
    ]
    path = saved(tmp_path, csv_text(rows, None, delimiter="\t"))
    assert rows_of(path) == tickets(30)
    assert rows_of(path, text_columns=("3", "4"), label_columns=("2",))[0] == (
        "billing\n" + rows[0][3],
        "101",
    )


def test_cells_that_spill_past_the_named_columns_are_reported(tmp_path):
    rows = [(label, text, "more" * (n == 3), "") for n, (text, label) in enumerate(PLAIN)]
    examples = read(write_csv(tmp_path / "d.csv", rows, ("v1", "v2", "", "")))
    assert len(examples.texts) == 12
    assert "1 row spills into columns without a name, first at line 5" in examples.notices[-1]


def test_inspect_warns_of_what_spoils_a_model(tmp_path):
    rows = [
        *tickets(30),
        ("Same text", "login"),
        ("same  text", "billing"),
        ("x y", "billing, login"),
    ]
    found = json.loads(succeeds("inspect", write_csv(tmp_path / "d.csv", rows), "--json").out)
    assert found["examples"] == [{"text": text, "label": label} for text, label in rows[:5]]
    starts = ["Repeated texts: 1", "Texts under two different", "Tiny classes", "Rows with several"]
    assert all(map(str.startswith, found["warnings"], starts))
    assert len(found["warnings"]) == 4


def test_a_model_remembers_its_columns(tmp_path):
    data, model = write_csv(tmp_path / "d.csv", EXPORT, EXPORT_HEADER), tmp_path / "m.onnx"
    columns = ["--text-column", "Subject", "--text-column", "Body", "--label-column", "Team"]
    trained = succeeds(
        "train", data, "--out", model, *columns, "--group-column", "Customer", "--epochs", 1
    )
    assert "groups from 'Customer'" in trained.err
    assert (
        "text from 'Subject' and 'Body', label from 'Team'" in succeeds("evaluate", model, data).err
    )
    assert "text from 'Subject' and 'Body'" in succeeds("classify", model, "--input", data).err
    other = write_csv(tmp_path / "other.csv", tickets(9), ("Body", "Team"))
    message = refusal("classify", model, "--input", other)
    assert "lacks 'Subject'" in message
    assert "--text-column" in message
