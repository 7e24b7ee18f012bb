"""Objects and lists in JSON and Parquet, read as plain columns."""

import json
import subprocess
import sys

import pyarrow
import pyarrow.parquet

from tests.data.files import lines, read, rows_of, saved
from tests.helpers import CUES, tickets

ROWS = tickets(24)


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
