import csv
import gzip
import json
import math
import signal
import subprocess
import sys
from functools import partial

import pandas
import pyarrow
import pyarrow.parquet
import pytest

import attnserve
from attnserve._bulk.chunks import chunks_of
from attnserve._data.columns import ChosenColumns
from attnserve._data.table import Row
from tests.data.files import saved, workbook
from tests.helpers import refusal, succeeds, tickets, write_csv
from tests.servers import PATIENCE, started

DECISION = ["abstain", "familiarity"]


@pytest.fixture
def classify(trained):
    def printed_rows(source, *flags, **options):
        result = succeeds("classify", trained / "rnn.onnx", "--input", source, *flags, **options)
        return [json.loads(line) for line in result.out.splitlines()]

    return printed_rows


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_column_and_row_is_kept_in_its_place(classify, trained, tmp_path):
    text = 'id,text,label\n007,"my 快递,\nplease",x\n8, ,y\n\n9,refund,z,extra\n10,password,\n\n'
    classify(saved(tmp_path, text), "--output", out := tmp_path / "out.csv", "--evidence", 1)
    rows = csv_rows(out)
    assert out.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [list(row.values())[:4] for row in rows] == [
        ["007", "my 快递,\nplease", "x", "shipping"],
        ["8", " ", "y", ""],
        ["", "", "", ""],
        ["9", "refund", "z,extra", ""],
        ["10", "password", "", "login"],
    ]
    assert [row["skip_reason"][9:21] for row in rows] == [
        "",
        "has no text.",
        "is blank.",
        "has more cel",
        "",
    ]
    result = attnserve.load(trained / "rnn.onnx").classify("password")
    assert float(rows[4]["predicted_score"]) == pytest.approx(result.score, abs=1e-5)
    assert rows[4]["evidence"] == f"password ({result.tokens[0].contribution:+.2f})"


def test_formulas_stay_text_in_csv_and_unchanged_elsewhere(classify, tmp_path):
    cells = ["=1+1", "+1 refund", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    source = write_csv(tmp_path / "in.csv", [(cell, "a") for cell in cells], ("text", "=head"))
    classify(source, "--output", tmp_path / "out.csv")
    rows = csv_rows(tmp_path / "out.csv")
    assert [row["text"] for row in rows] == [f"'{cell}" for cell in cells]
    assert "'=head" in rows[0]
    assert [row["text"] for row in classify(source)] == cells


def test_plain_lines_are_not_split_at_commas(classify):
    lines = ["text", "hello, my refund", "", '"oh", my parcel', "well, password"]
    rows = classify("-", stdin="\n".join(lines).encode())
    assert [row["text"] for row in rows] == lines
    assert [row["predicted_label"] for row in rows[1:]] == ["billing", None, "shipping", "login"]


def test_a_csv_of_one_column_keeps_its_commas(classify, tmp_path):
    rows = classify(saved(tmp_path, 'Text\nhello, my refund\n"oh, parcel"\nwell, password\n'))
    assert [row["Text"] for row in rows] == ["hello, my refund", "oh, parcel", "well, password"]


def test_json_values_survive_and_results_never_replace_a_column(classify, tmp_path):
    first = {"text": "refund \ud83d", "id": 2**70, "predicted_label": {"old": [1.5]}}
    source = saved(tmp_path, json.dumps(first) + '\n{"text": "parcel", "late": true}\n', "in.jsonl")
    classify(source, "--output", out := tmp_path / "out.jsonl.gz")
    rows = list(map(json.loads, gzip.decompress(out.read_bytes()).splitlines()))
    assert rows[0].items() > first.items()
    assert (rows[1]["late"], rows[1]["predicted_label_2"]) == (True, "shipping")


def test_parquet_keeps_its_types_and_excel_becomes_text(classify, tmp_path):
    table = pyarrow.table({"id": pyarrow.array([1, None], "int8"), "text": ["refund", None]})
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    classify(tmp_path / "in.parquet", "--output", out := tmp_path / "out.parquet")
    written = pyarrow.parquet.read_table(out)
    assert written.select(["id", "text"]) == table
    assert written["predicted_label"].to_pylist() == ["billing", None]
    classify(workbook(tmp_path / "in.xlsx", [("id", "text"), (1, "my parcel")]), "--output", out)
    assert pyarrow.parquet.read_table(out)["id"].to_pylist() == ["1"]


def test_many_rows_keep_their_order_across_workers(classify, tmp_path, monkeypatch):
    monkeypatch.setattr("attnserve._cli.classify.usable_cores", lambda: 2)
    monkeypatch.setattr("attnserve._bulk.added_columns.results_for", None)  # workers have theirs
    rows = tickets(9000, seed=2)
    classified = classify(write_csv(tmp_path / "in.csv", rows))
    assert [(row["text"], row["predicted_label"]) for row in classified] == rows


def test_the_input_is_never_overwritten(trained, tmp_path):
    source = write_csv(tmp_path / "in.csv", tickets(3))
    (tmp_path / "link.csv").symlink_to(source)
    for out in (source, tmp_path / "link.csv"):
        assert "is the input" in refusal(
            "classify", trained / "rnn.onnx", "--input", source, "--output", out
        )


def test_a_fault_late_in_the_input_leaves_no_output(trained, tmp_path):
    source = write_csv(tmp_path / "in.csv", tickets(2500))
    source.write_bytes(source.read_bytes() + b'"unclosed,x\n')
    out = tmp_path / "out.csv"
    assert "line 2,502" in refusal(
        "classify", trained / "rnn.onnx", "--input", source, "--output", out
    )
    assert list(tmp_path.iterdir()) == [source]


# The real program with two workers, which stands still once it has written its first chunk.
STALLING = """
import multiprocessing, time
from attnserve._cli import classify, main
from attnserve._system.reporter import Reporter
def stall(*_):
    print(len(multiprocessing.active_children()), flush=True)
    time.sleep(600)
classify.usable_cores, Reporter.progress = lambda: 2, stall
main.main()
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_leaves_the_old_output_and_no_worker(trained, tmp_path, stop):
    source, out = write_csv(tmp_path / "in.csv", tickets(9000)), saved(tmp_path, "old", "out.csv")
    words = [
        "classify",
        trained / "rnn.onnx",
        "--input",
        source,
        "--output",
        out,
        "--device",
        "cpu",
    ]
    with started([sys.executable, "-c", STALLING, *words], stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) > 0
        assert list(tmp_path.glob(".*.tmp"))
        process.send_signal(stop)
        process.communicate(timeout=PATIENCE)  # the pipe closes only when the workers have gone too
    assert out.read_text() == "old"
    assert stop == signal.SIGKILL or not list(tmp_path.glob(".*.tmp"))


def test_numbers_stay_numbers_in_csv_and_sums_stay_text(classify, tmp_path):
    numbers, sums = ["-12.50", "+3", "-1,250.5", "-.5%", "-1e-3", "-$4"], ["-1-1", "+1+A1", "-e1"]
    rows = [("refund", cell) for cell in numbers + sums]
    classify(
        write_csv(tmp_path / "in.csv", rows, ("text", "amount")), "--output", tmp_path / "o.csv"
    )
    written = [row["amount"] for row in csv_rows(tmp_path / "o.csv")]
    assert written == numbers + [f"'{cell}" for cell in sums]


def test_json_lines_are_valid_at_any_depth_and_safe_in_a_terminal(trained, tmp_path):
    row = {"text": "NaN \x9b2J\u202e\u2028\x1b 快递", "a": math.inf, "b": {"c": [math.nan, 1.5]}}
    source = saved(tmp_path, json.dumps(row) + "\n", "in.jsonl")
    [line] = succeeds("classify", trained / "rnn.onnx", "--input", source).out.splitlines()
    assert line.isprintable()
    assert "快递" in line
    written = json.loads(line, parse_constant=pytest.fail)
    assert written.items() > {"text": row["text"], "a": None, "b": {"c": [None, 1.5]}}.items()


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
@pytest.mark.parametrize(("top_k", "ranks"), [(2, 2), (5, 3)])
def test_top_k_adds_that_many_labels_with_scores(classify, trained, tmp_path, name, top_k, ranks):
    source, out = saved(tmp_path, "id,text\n1,my refund\n2,\n"), tmp_path / name
    classify(source, "--output", out, "--top-k", top_k, "--evidence", 1)
    readers = {
        ".csv": pandas.read_csv,
        ".jsonl": partial(pandas.read_json, lines=True),
        ".parquet": pandas.read_parquet,
    }
    written = readers[out.suffix](out)
    prefixes = ["predicted", "rank_2", "rank_3"][:ranks]
    added = [f"{prefix}_{part}" for prefix in prefixes for part in ("label", "score")]
    assert list(written) == [
        "id",
        "text",
        *added[:2],
        *DECISION,
        *added[2:],
        "evidence",
        "skip_reason",
    ]
    scores = attnserve.load(trained / "rnn.onnx").classify("my refund", top_k=top_k).scores
    expected = [cell for s in scores for cell in (s.label, pytest.approx(s.score, abs=1e-5))]
    assert written.loc[0, added].tolist() == expected
    assert written.loc[1, added].isna().all()
    assert written.loc[1, "skip_reason"] == "This row has no text."


def test_without_top_k_a_row_gets_one_label_and_zero_is_refused(classify):
    [row] = classify("-", stdin=b"my refund")
    assert list(row) == ["text", "predicted_label", "predicted_score", *DECISION, "skip_reason"]
    assert "--top-k must be" in refusal("classify", "imdb-rnn", "--input", "-", "--top-k", 0)


@pytest.mark.parametrize(("labels", "cells"), [(2000, 3), (2000, 4001), (10**7, 3)])
def test_a_chunk_has_fewer_rows_where_each_has_many_labels(labels, cells):
    rows = [Row(place, ["a"]) for place in range(3000)]
    sizes = [
        len(chunk.rows) for chunk in chunks_of(rows, ChosenColumns([0], [], None), labels, cells)
    ]
    assert sum(sizes) == 3000
    assert (max(sizes) - 1) * max(labels, 20 * cells) < 1_000_000
