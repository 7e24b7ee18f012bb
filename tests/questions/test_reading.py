"""From flags and columns to questions."""

import json

import pytest

from attnserve._system.reporter import Reporter
from attnserve._train.options import TrainingOptions
from attnserve._train.read import read
from tests.helpers import ROOT, refusal, succeeds, write_csv
from tests.questions.data import QUESTIONS, rows, write_rows


def table(*sources, **options):
    reporter = Reporter()
    return read(list(sources), TrainingOptions(**options), reporter)[1], reporter.warnings


def test_an_empty_cell_teaches_nothing_and_its_row_teaches_the_others(tmp_path):
    some = rows(60)
    some[0][4], some[1][5], some[2][5], some[3][1:] = "", "", "[]", [""] * 5
    found, _ = table(write_rows(tmp_path / "d.csv", some), questions=QUESTIONS)
    queue, team, _, urgency, tags = found.by_question
    assert len(found) == 59
    assert (urgency.known[:3].tolist(), tags.known[:3].tolist()) == ([0, 1, 1], [1, 0, 1])
    assert queue.known.all()
    assert not tags.truth[2].any()
    assert team.question.children == {
        "billing": ["invoices", "payments"],
        "login": [],
        "shipping": ["freight", "parcels"],
    }


def test_a_later_file_corrects_only_the_question_that_it_answers(tmp_path):
    some = rows(40)
    later = write_csv(tmp_path / "b.csv", [[some[0][0], "HIGH"]], ("text", "Urgency"))
    some[0][4] = "low"
    found, _ = table(write_rows(tmp_path / "a.csv", some), later, questions=QUESTIONS)
    for index, label in ((0, some[0][1]), (3, "high")):
        own = found.about(index)
        assert [own.classes[x] for x in own.truth[own.text == some[0][0]]] == [label]


def test_answers_to_one_text_are_joined_across_files(tmp_path):
    some = list({row[0]: row for row in rows(60)}.values())
    moved = [[row[0].upper(), "login"] for row in some if row[2] == "freight"]
    files = [write_rows(tmp_path / f"{name}.csv", some, "text", name) for name in ("queue", "team")]
    files.append(write_csv(tmp_path / "moved.csv", moved))
    found, warnings = table(*files, questions=QUESTIONS[:2])
    assert len(found) == len(some)
    assert found.answers[1].question.children == {
        "billing": ["invoices", "payments"],
        "login": ["freight"],
        "shipping": ["parcels"],
    }
    assert any("'queue': There is no column" in x and "team.csv" in x for x in warnings)


def test_a_plain_file_of_another_questions_labels_is_refused(tmp_path):
    data = write_rows(tmp_path / "d.csv", rows(60))
    plain = write_csv(tmp_path / "queues.csv", [row[:2] for row in rows(20, 1)])
    flags = ["--question", "urgency", "--question", "queue"]
    assert "look like those of 'queue'" in refusal("inspect", data, plain, *flags)


def test_a_few_values_that_are_no_level_are_counted_and_skipped(tmp_path):
    values = [*["-1", "0", "1.0", "+2", "\N{MINUS SIGN}1"] * 30, "3", "-9", "NA", "-o"]
    some = [(f"text {n}", value, "ab"[n % 2]) for n, value in enumerate(values)]
    data = write_csv(tmp_path / "d.csv", some, ("text", "stars", "kind"))
    found, warnings = table(data, questions=["stars:ordered", "kind"])
    assert found.by_question[0].classes == ["-1", "0", "1", "2", "3"]
    assert (len(found.about(0)), len(found.about(1))) == (151, 154)
    assert any("Skipped 3 values" in text and "'-9', 'NA', '-o'" in text for text in warnings)
    assert len(table(data, questions=["stars:ordered=-9,-1,0,1,2,3"])[0]) == 152


def test_flags_name_a_question_and_a_column_with_a_colon_is_found_first(tmp_path):
    some = [[*row[:2], row[4], "x;y" if n % 2 else "z"] for n, row in enumerate(rows(60))]
    data = write_csv(tmp_path / "d.csv", some, ("text", "queue", "urgency", "tags:multi"))
    found, _ = table(
        data,
        questions=["Queue", "3:ordered=low,high", "tags:multi"],
        rename=["shipping=post", "urgency:normal=low"],
    )
    assert [(own.question.name, own.classes) for own in found.answers] == [
        ("queue", ["billing", "login", "post"]),
        ("urgency", ["low", "high"]),
        ("tags:multi", ["x;y", "z"]),
    ]
    found, _ = table(
        data, questions=["queue", "urgency"], remove="urgency:low", abstain_label="queue:login"
    )
    assert [own.question.labels for own in found.answers] == [
        ["billing", "shipping"],
        ["high", "normal"],
    ]
    assert (len(found), found.heads[0][1]) == (60, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--question queue --question queue", "twice"),
        ("--question team:under=queue", "Give it to --question too"),
        ("--question team:under=queue --question queue:under=team", "under itself"),
        ("--question tags:multi --question team:under=tags", "several labels"),
        ("--question urgency:ordered", "urgency:ordered=low,normal,high"),
        ("--question urgency:ordered=low,high", "are no level: 'normal'"),
        ("--question urgency:ordered=low,Low", "each level once"),
        ("--question urgency:sorted", "under=PARENT"),
        ("--question queue --question mood", "no column 'mood'"),
        ("--question queue --label-column team", "takes the place of"),
        ("--question queue --question team --rename team:billing=x", "Question 'team': --rename"),
        ("--question queue --target-accuracy mood=0.9", "not among the questions"),
        ("--question queue --target-accuracy 0.8 --target-accuracy 0.9", "two targets"),
    ],
)
def test_mistakes_are_named_before_any_work(flags, cause, tmp_path):
    data = write_rows(tmp_path / "d.csv", rows(40))
    assert cause in refusal("train", data, *flags.split(), "--out", tmp_path / "m.onnx")


def test_inspect_prints_the_flags_for_ordered_and_nested_columns(tmp_path):
    data = write_rows(tmp_path / "d.csv", rows(200), "text", "urgency", "team", "queue", "desk")
    flags = json.loads(succeeds("inspect", data, "--json").out)["question_flags"]
    assert sorted(flags[1::2]) == sorted(QUESTIONS[:4])
    assert " ".join(flags) in refusal("train", data, "--out", tmp_path / "m.onnx")
    levels = json.loads(succeeds("inspect", data, *flags, "--json").out)["questions"]["urgency"]
    assert list(levels["labels"]) == ["low", "normal", "high"]
    shown = succeeds("inspect", ROOT / "examples" / "tickets.csv")
    assert "--question subqueue:under=label --question urgency:ordered=low,normal,high" in shown.out
    assert "Warning" not in shown.err
    assert "--question" not in succeeds("inspect", ROOT / "examples" / "week-1.csv").out
