"""Chats, tables in parts, and files that only look damaged."""

import pandas
import pyarrow
import pyarrow.parquet
import pytest

from attnserve import AttnserveError
from attnserve._data.options import ReadOptions
from attnserve._data.unlabelled import load_unlabelled
from attnserve._system.reporter import Reporter
from tests.data.files import read, rows_of, saved
from tests.helpers import csv_text, refusal, tickets

ROWS = tickets(24)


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


def test_a_cut_json_document_is_refused_in_a_whole_sentence(tmp_path):
    with pytest.raises(
        AttnserveError, match=r"column 11, is not valid JSON: Unterminated string.$"
    ):
        read(saved(tmp_path, '[{"text": "my parc', "d.json"))
