"""The shapes that annotation tools, mail programs and spreadsheets export."""

import json
import subprocess
import sys

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import xlwt

from attnserve import AttnserveError
from attnserve._data.options import ReadOptions
from attnserve._data.quality import quality_warnings
from attnserve._data.unlabelled import load_unlabelled
from attnserve._system.reporter import Reporter
from tests.data.test_formats import read, rows_of, saved
from tests.helpers import CUES, csv_text, refusal, tagged, tickets

ROWS, TAGGED = tickets(24), tagged(40)
SEVERAL = [(text, tuple(labels)) for text, labels in TAGGED]
ROLES = ("system", "user", "assistant")


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def label_studio(number, text, labels):
    result = [{"type": "choices", "from_name": "topic", "value": {"choices": labels}}]
    return {
        "id": number,
        "annotations": [{"result": result if labels else [], "was_cancelled": False}],
        "data": {"text": text},
        "created_at": f"2026-05-01T10:{number:02}:00.123456Z",
        "updated_by": number % 3,
    }


EXPORTS = {
    "label studio": json.dumps([label_studio(n, t, [y]) for n, (t, y) in enumerate(ROWS)]),
    "rasa": json.dumps(
        {"rasa_nlu_data": {"common_examples": [{"text": t, "intent": y} for t, y in ROWS]}}
    ),
    "doccano": lines({"id": n, "text": t, "label": [y]} for n, (t, y) in enumerate(ROWS)),
    "spacy": lines({"text": t, "cats": {c: float(c == y) for c in CUES}} for t, y in ROWS),
    "spacy's pairs": json.dumps([[t, {"cats": {c: c == y for c in CUES}}] for t, y in ROWS]),
    "prodigy's choices": lines({"text": t, "accept": [y], "answer": "accept"} for t, y in ROWS),
    "one of several flags": csv_text(
        [(t, *(int(c == y) for c in CUES)) for t, y in ROWS], ("text", *CUES)
    ),
    "a header among the rows": csv_text([*ROWS[:3], ("text", "label"), *ROWS[3:]], None),
    "fasttext with a comma": "".join(f"__label__{y},{t}\n" for t, y in ROWS),
    "fasttext, a comma in every line": "".join(f"__label__{y}，{t}\n" for t, y in ROWS),
    "chats": lines(
        {
            "messages": [
                {"role": x, "content": said}
                for x, said in zip(ROLES, ("Sort it", *row), strict=True)
            ]
        }
        for row in ROWS
    ),
    "github": json.dumps(
        [
            {"title": t, "body": None, "labels": [{"id": len(y), "name": y, "color": "d73a4a"}]}
            for t, y in ROWS
        ]
    ),
    "any list of objects": lines(
        {"text": t, "tags": [{"id": f"T{len(y)}", "name": y}]} for t, y in ROWS
    ),
    "google forms": csv_text(
        [(f"2025/03/{n + 1} 9:10:00 AM GMT+1", *row) for n, row in enumerate(ROWS)],
        ("Timestamp", "Tell us, in your own words, what went wrong.", "Team"),
    ),
    "qualtrics": csv_text(
        [
            ("Start Date", "Response Type", "What went wrong?", "Which team?"),
            ['{"ImportId":"x"}'] * 4,
            *(
                ("2025-03-01 09:10", ("IP Address", "Preview")[n % 2], *x)
                for n, x in enumerate(ROWS)
            ),
        ],
        ("StartDate", "Status", "Q1", "Q2"),
    ),
    "surveymonkey": csv_text(
        [
            ("", "", "Open-Ended Response", "Response"),
            *((n, n % 2, *x) for n, x in enumerate(ROWS)),
        ],
        ("Respondent ID", "Collector ID", "Tell us what happened", "Which team?"),
    ),
    "an object for a label": lines(
        {"description": t, "category": {"link": f"https://a.example/{len(y)}", "shown": y}}
        for t, y in ROWS
    ),
    "objects around a list of labels": json.dumps(
        {
            "users": [{"id": n, "bio": f"likes the number {'x' * n}"} for n in range(40)],
            "threads": [
                {"source": {"body": t}, "tags": {"type": "list", "tags": [{"id": 1, "name": y}]}}
                for t, y in ROWS
            ],
        }
    ),
    "a document for a text, beside a stock description": lines(
        {
            "fields": {
                "description": {"content": [{"content": [{"content": [{"text": t}]}]}]},
                "labels": [y],
                "type": {"description": f"One separate job for team {'AB'[n % 2]} to do"},
            }
        }
        for n, (t, y) in enumerate(ROWS)
    ),
    "a few questions beside their answers": csv_text(
        [
            (f"North {n} - Q1", ("What could we do better?", "Why that score?")[n % 2], *x)
            for n, x in enumerate(ROWS)
        ],
        ("Comment ID", "question", "answer", "theme"),
    ),
    "json in a cell, beside its annotator": csv_text(
        [(n % 2, t, json.dumps([{"taxonomy": [[y]]}])) for n, (t, y) in enumerate(ROWS)],
        ("annotator", "text", "area"),
    ),
    "single quotes": csv_text(ROWS, quotechar="'", quoting=1),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_exports_read_with_no_flags(kind, tmp_path):
    assert rows_of(saved(tmp_path, EXPORTS[kind], "data")) == ROWS


def test_any_nested_field_can_be_named(tmp_path):
    items = [{"a": {"b": {"c": t}, "d": "other words here"}, "e": {"f": y}} for t, y in ROWS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(items), tmp_path / "d.parquet")
    for path in (saved(tmp_path, lines(items)), tmp_path / "d.parquet"):
        assert rows_of(path, text_columns=("a.b.c",), label_columns=("e.f",)) == ROWS


def test_the_name_of_an_object_stands_for_its_fitting_field(tmp_path):
    items = [
        {"a": {"b": {"id": n, "c": t}}, "e": {"id": len(y), "f": y}}
        for n, (t, y) in enumerate(ROWS)
    ]
    assert (
        rows_of(saved(tmp_path, lines(items)), text_columns=("a.b",), label_columns=("e",)) == ROWS
    )


def test_runs_are_joined_as_written_and_a_title_joins_its_body(tmp_path):
    runs = ["No hot ", {"type": "bold", "text": "wat"}, "er", {"text": ", at all"}]
    path = saved(
        tmp_path, lines([{"text": runs, "label": "a"}, {"text": ["b", "c"], "label": "b"}])
    )
    assert read(path).texts == ["No hot water, at all", "b\nc"]
    items = [{"subject": t[::-1], "body": {"content": t}, "tags": [{"name": y}]} for t, y in ROWS]
    assert read(saved(tmp_path, lines(items))).texts == [f"{t[::-1]}\n{t}" for t, _ in ROWS]


def test_a_chat_has_a_row_for_each_message(tmp_path):
    for start in ("04/05/2026, 10:0{} - ", "\u200e[4.5.26, 1:0{}:59\u202fPM] "):
        said = ["Ann joined", "Ann: no water\nsince: Friday", "Bo Li: late, again"]
        path = saved(
            tmp_path, "".join(f"{start.format(n)}{x}\n" for n, x in enumerate(said)), "c.txt"
        )
        assert load_unlabelled(path, ReadOptions(), Reporter()) == [
            "no water\nsince: Friday",
            "late, again",
        ]
        assert "start with `attnserve label`" in refusal("inspect", path)


def test_a_folder_of_parts_is_one_table(tmp_path):
    table = pyarrow.table(pandas.DataFrame(ROWS, columns=["text", "label"]))
    pyarrow.parquet.write_to_dataset(table, tmp_path / "d.parquet", partition_cols=["label"])
    (folder := tmp_path / "d.csv").mkdir()
    for name, content in {"part-0.csv": ROWS[:9], "part-1.csv": ROWS[9:]}.items():
        saved(folder, csv_text(content), name), saved(folder, "", "_SUCCESS")
    assert sorted(rows_of(tmp_path / "d.parquet")) == sorted(ROWS)
    assert rows_of(folder) == ROWS
    saved(folder, csv_text(ROWS), "test.csv")
    with pytest.raises(AttnserveError, match="Name the folder or the file"):
        load_unlabelled(folder, ReadOptions(), Reporter())


def test_nanoseconds_inside_a_struct_need_no_pandas(trained, tmp_path):
    times = pyarrow.array(
        [{"at": [10**18 + 1]}], pyarrow.struct({"at": pyarrow.list_(pyarrow.timestamp("ns"))})
    )
    pyarrow.parquet.write_table(
        pyarrow.table({"text": ["my parcel"], "meta": times}), tmp_path / "d.parquet"
    )
    saved(tmp_path, "raise ImportError", "pandas.py")  # the working folder comes first
    words = ["classify", trained / "rnn.onnx", "--input", "d.parquet", "--output", "r.parquet"]
    subprocess.run([sys.executable, "-m", "attnserve", *words], cwd=tmp_path, check=True)
    assert pyarrow.parquet.read_table(tmp_path / "r.parquet")["meta"].chunk(0) == times


def test_rejected_rows_are_counted_and_not_learned(tmp_path):
    answers = ["accept", "reject", "ignore"] * 8
    items = [{"text": t, "label": y, "answer": a} for (t, y), a in zip(ROWS, answers, strict=True)]
    examples = read(saved(tmp_path, lines(items)))
    assert examples.texts == [text for text, _ in ROWS[::3]]
    assert examples.skips.describe()[0].startswith("16 rows, each of which was rejected")


def test_answers_are_the_labels_where_there_are_no_others(tmp_path):
    rows = [(text, ("accept", "reject")[n % 2]) for n, (text, _) in enumerate(ROWS)]
    assert rows_of(saved(tmp_path, csv_text(rows, ("text", "answer")))) == rows
    path = saved(tmp_path, lines({"text": t, "label": "SPAM", "answer": y} for t, y in rows))
    assert rows_of(path) == [(t, "SPAM" if y == "accept" else "not SPAM") for t, y in rows]
    path.write_text(path.read_text() + lines([{"text": "a", "label": "SPAM", "answer": "ignore"}]))
    assert rows_of(path, label_columns=("answer",)) == rows


def test_label_studio_goes_by_the_majority_of_what_was_not_cancelled(tmp_path):
    def annotation(label, **more):
        controls = {"topic": label, "urgency": "high"}
        result = [{"from_name": x, "value": {"choices": [y]}} for x, y in controls.items()]
        return {"result": result, **more}

    a, b, cancelled = annotation("a"), annotation("b"), annotation("b", was_cancelled=True)
    votes = [[cancelled, a], [b, a, a], [b, b, annotation("a", ground_truth=True)], [b]]
    votes += [[a, b], [cancelled], []]
    tasks = [
        {"data": {"text": f"text {n}", "label": "old"}, "annotations": x}
        for n, x in enumerate(votes)
    ]
    examples = read(path := saved(tmp_path, json.dumps(tasks)))
    assert (examples.labels, examples.unlabelled) == (["a", "a", "a", "b"], ["text 6"])
    assert list(examples.skips.places.values()) == [["item 5"], ["item 6"]]
    assert read(path, label_columns=("urgency",)).labels == ["high"] * 5


@pytest.mark.parametrize("several", [False, True])
def test_rows_that_nobody_has_seen_are_not_learned_as_having_no_label(several, tmp_path):
    rows = [(text, label * (number % 4 > 0)) for number, (text, label) in enumerate(ROWS)]
    doccano = [{"id": 1, "text": t, "label": [y] * bool(y), "Comments": []} for t, y in rows]
    for content in (csv_text(rows), lines(doccano)):
        examples = read(saved(tmp_path, content), multi_label=several)
        assert (len(examples.texts), len(examples.unlabelled)) == (18, 6)
    said = csv_text([(text, label or "[]") for text, label in rows])
    assert read(saved(tmp_path, said), multi_label=True).labels.count(()) == 6


def test_a_list_for_each_class_and_lists_of_0_and_1(tmp_path):
    by_class = {name: [text for text, label in ROWS if label == name] for name in CUES}
    intents = [
        {"tag": x, "patterns": y, "responses": ["We will see to it"]} for x, y in by_class.items()
    ]
    in_parts = [
        {
            "name": f"bots/7/{len(x)}",
            "displayName": x,
            "phrases": [{"parts": [{"text": t}]} for t in y],
        }
        for x, y in by_class.items()
    ]
    steps = [{"title": f"Answer with step {'x' * n}", "when": "AB"[n % 2]} for n in range(60)]
    beside = {"intents": [{"intent": x, "said": y} for x, y in by_class.items()], "steps": steps}
    assert len(read(saved(tmp_path, json.dumps(beside)), sheet="steps").texts) == 60
    for document in (by_class, {"intents": intents}, {"intents": in_parts}, beside):
        assert sorted(rows_of(saved(tmp_path, json.dumps(document)))) == sorted(ROWS)
    one_hot = lines({"text": t, "labels": [int(c == y) for c in CUES]} for t, y in ROWS)
    assert read(saved(tmp_path, one_hot)).labels == [str([*CUES].index(y)) for _, y in ROWS]


def test_brackets_in_a_label_are_no_list(tmp_path):
    path = saved(tmp_path, csv_text([(text, f"[old]Help Desk-{label}") for text, label in ROWS]))
    assert quality_warnings(read(path)) == []


def test_a_number_that_excel_shows_with_leading_zeros_keeps_them(tmp_path):
    book = openpyxl.Workbook()
    for number, (text, _) in enumerate(ROWS, 2):
        book.active.cell(number, 2, text)
        book.active.cell(number, 3, number % 3).number_format = "000"
    book.save(tmp_path / "d.xlsx")
    assert read(tmp_path / "d.xlsx").classes == ["000", "001", "002"]


@pytest.mark.parametrize(
    ("header", "more", "mention"),
    [
        ("rating", lambda n, y: n % 5, "'rating' could be the label too"),
        ("reply", lambda n, y: f"Thank you, we will see to case {n} today", "too: 'reply'"),
        ("fixed", lambda n, y: "login" * (n % 8 == 0), "'fixed' may correct some labels"),
    ],
)
def test_a_column_that_could_as_well_have_been_chosen_is_named(header, more, mention, tmp_path):
    rows = [(t, y, more(n, y)) for n, (t, y) in enumerate(ROWS)]
    examples = read(saved(tmp_path, csv_text(rows, ("text", "label", header))))
    assert examples.labels == [label for _, label in ROWS]
    assert mention in " ".join(examples.notices)


def test_codes_point_to_their_names(tmp_path):
    items = [{"text": t, "label": len(y), "label_desc": y} for t, y in ROWS]
    assert "'label_desc' has the names" in read(saved(tmp_path, lines(items))).notices[0]


def test_a_date_or_an_id_is_never_the_text(tmp_path):
    rows = [
        (f"Mon May {n + 1} 10:00:00 UTC 2026", f"case-{n}-of-the-year", f"word{'s' * n} here", y)
        for n, (_, y) in enumerate(ROWS)
    ]
    assert read(saved(tmp_path, csv_text(rows, ("x", "y", "z", "label")))).text_columns == ["z"]


def test_whole_floats_are_their_integers_but_01_stays(tmp_path):
    labels = ["0", "0.0", "1.0", "1", "01", "1.5"] * 4
    examples = read(saved(tmp_path, csv_text(zip((t for t, _ in ROWS), labels, strict=True))))
    assert examples.counts == {"0": 8, "1": 8, "01": 4, "1.5": 4}
    assert "or .0" in examples.notices[0]


def test_odd_but_sound_files(tmp_path):
    spaced = saved(tmp_path, "".join(f"{y} {t}\n" for t, y in ROWS), "d.txt")
    assert rows_of(spaced, separator=" ") == ROWS
    quoted = [(f'he said "{t}", twice', y) for t, y in ROWS]
    escaped = csv_text(quoted, quoting=1, doublequote=False, escapechar="\\")
    assert rows_of(saved(tmp_path, escaped)) == quoted
    mustard = [("x" * 244 + "mustard", "login"), *ROWS]
    assert csv_text(mustard).index("ustar") == 257
    assert rows_of(saved(tmp_path, csv_text(mustard))) == mustard
    table = pyarrow.table(pandas.DataFrame(ROWS, columns=["text", "label"]))
    table = table.append_column("at", pyarrow.array(range(24), pyarrow.timestamp("ns")))
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    assert rows_of(tmp_path / "d.parquet") == ROWS


def test_old_and_open_workbooks_and_merged_cells(tmp_path):
    pandas.DataFrame(ROWS, columns=["text", "label"]).to_excel(
        tmp_path / "d.ods", index=False, engine="odf"
    )
    old, new, by_label = xlwt.Workbook(), openpyxl.Workbook(), sorted(ROWS, key=lambda row: row[1])
    sheet = old.add_sheet("rows")
    for number, row in enumerate([("text", "label"), *ROWS]):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    old.save(tmp_path / "d.xls")
    for row in [("text", "label"), *by_label]:
        new.active.append(row)
    for first in (2, 10, 18):
        new.active.merge_cells(f"B{first}:B{first + 7}")
    new.save(tmp_path / "d.xlsx")
    assert [rows_of(tmp_path / f"d.{end}") for end in ("ods", "xls")] == [ROWS, ROWS]
    assert rows_of(tmp_path / "d.xlsx") == by_label


def test_merged_labels_in_ods_are_not_taken_for_missing_ones(tmp_path):
    frame = pandas.DataFrame(ROWS, columns=["text", "label"]).sort_values("label")
    frame.set_index(["label", "text"]).assign(n=1).to_excel(tmp_path / "d.ods", engine="odf")
    assert "has merged cells" in refusal("inspect", tmp_path / "d.ods")


WITH_SEVERAL = {
    "a list": lines({"text": t, "labels": y} for t, y in TAGGED),
    "a printed list": csv_text(TAGGED),
    "label studio": json.dumps([label_studio(n, *row) for n, row in enumerate(TAGGED)]),
    "columns": csv_text([(t, *[*y, "", ""][:2]) for t, y in TAGGED], ("text", "Labels", "Labels")),
    "flags": csv_text([(t, *(int(c in y) for c in CUES)) for t, y in TAGGED], ("text", *CUES)),
    "fasttext": "".join(f"{''.join(f'__label__{c} ' for c in y)}{t}\n" for t, y in TAGGED),
} | {joint: csv_text([(t, joint.join(y)) for t, y in TAGGED]) for joint in (", ", "|", "#", " ")}


@pytest.mark.parametrize("form", WITH_SEVERAL)
def test_every_form_of_several_labels(form, tmp_path):
    assert rows_of(saved(tmp_path, WITH_SEVERAL[form], "data"), multi_label=True) == SEVERAL


def test_without_the_flag_joined_labels_are_classes_and_the_warning_names_it(tmp_path):
    path = saved(tmp_path, csv_text([(t, "#".join(y)) for t, y in TAGGED if y]))
    assert "billing#login" in read(path).counts
    assert "--multi-label" in quality_warnings(read(path))[-1]
    path = saved(tmp_path, csv_text([(t, " and ".join(y)) for t, y in TAGGED]))
    assert rows_of(path, multi_label=True, label_separator=" and ") == SEVERAL
