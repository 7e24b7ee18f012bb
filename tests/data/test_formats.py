"""Every format and way of saving gives the same rows."""

import gzip
import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attnserve import AttnserveError
from attnserve._data import source
from attnserve._data.options import ReadOptions
from attnserve._data.several import load_dataset
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank
from tests.data.files import lines, read, rows_of, saved, workbook
from tests.helpers import csv_text, succeeds

PLAIN = [
    (f"{text} number {number}", label)
    for number in range(4)
    for text, label in [("my parcel is late", "NA"), ("I was charged twice", "01"), ("null", "1")]
]
AWKWARD = [
    *PLAIN,
    ('one, "two"; three\tfour', "NA"),
    ("line one\nline two, more", "01"),
    ("null", "1"),
]
WESTERN = [*PLAIN, ("I don’t like the café – très déçu", "NA"), ("zu spät, schön", "01")]
CHINESE = [*PLAIN, ("送餐太慢了，味道不错", "差评"), ("很好吃，下次再来", "好评")]


def records(rows):
    return [{"text": text, "label": label} for text, label in rows]


def json_lines(rows):
    return lines(records(rows))


SAVED_AS = {
    "commas": csv_text(AWKWARD),
    "semicolons": csv_text(AWKWARD, delimiter=";"),
    "tabs": csv_text(AWKWARD, delimiter="\t"),
    "bars": csv_text(AWKWARD, delimiter="|"),
    "all quoted": csv_text(AWKWARD, quoting=1),
    "LF": csv_text(AWKWARD, lineterminator="\n"),
    "CR": csv_text(AWKWARD).replace("\r\n", "\r"),
    "sep line": "sep=;\r\n" + csv_text(AWKWARD, delimiter=";"),
    "title": "Tickets of May\nExported on,1 May\n\n" + csv_text(AWKWARD),
    "padded title": "Tickets,\n,\n" + csv_text(AWKWARD, ("Anfrage", "Abteilung")),
    "no header": csv_text(AWKWARD, None),
    "no header, label first": csv_text([row[::-1] for row in AWKWARD], None, delimiter="\t"),
    "empty rows": "\n" + csv_text(AWKWARD).replace("\r\n", "\r\n,\r\n\r\n"),
    "index": csv_text([(n, *row) for n, row in enumerate(AWKWARD)], ("", "text", "label")),
    "shouting": csv_text(AWKWARD, (" TEXT ", "Label")),
    "chinese header": csv_text(AWKWARD, ("内容", "类别")),
    "finnish header": csv_text(AWKWARD, ("viesti", "luokka")),
    "numbered header": csv_text(AWKWARD, ("0", "1")),
    "json lines": json_lines(AWKWARD),
    "json array": json.dumps(records(AWKWARD), indent=2),
    "json under a key": json.dumps({"count": 15, "data": records(AWKWARD)}),
    "json by column": json.dumps(
        {k: dict(enumerate(r[k] for r in records(AWKWARD))) for k in ("text", "label")}
    ),
    "json by column, with a named index": json.dumps(
        {k: {f"T-{n}": r[k] for n, r in enumerate(records(AWKWARD))} for k in ("text", "label")}
    ),
    "json by row": json.dumps({f"T-{n}": row for n, row in enumerate(records(AWKWARD))}),
    "questions": csv_text(AWKWARD, ("What went wrong with your order?", "Who should see it?")),
    "gzipped": gzip.compress(csv_text(AWKWARD).encode()),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_ways_of_saving(way, tmp_path):
    assert rows_of(saved(tmp_path, SAVED_AS[way], "data")) == AWKWARD


@pytest.mark.parametrize(
    "line", ["{0}_!_{1}", "__label__{1} {0}", "7_!_{1}_!_{0}_!_", '{1}, "{0}"']
)
def test_one_row_a_line(line, tmp_path):
    text = "".join(line.format(*row) + "\n" for row in PLAIN)
    assert rows_of(saved(tmp_path, text, "data.txt")) == PLAIN


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [(WESTERN, "cp1252"), (CHINESE, "gb18030")]
    + [
        (WESTERN + CHINESE, e)
        for e in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    ],
)
@pytest.mark.parametrize(
    "write", [csv_text, lambda rows: json.dumps(records(rows), ensure_ascii=False)]
)
def test_encodings(rows, encoding, write, tmp_path):
    assert rows_of(saved(tmp_path, write(rows).encode(encoding))) == rows


def test_a_central_european_code_page(tmp_path):
    rows = [("Proszę o zwrot pieniędzy, zostałem obciążony", "a"), ("Paczka się zgubiła", "b")] * 9
    assert rows_of(saved(tmp_path, csv_text(rows).encode("cp1250"))) == rows


def test_an_encoding_that_shows_only_at_the_end_of_a_large_file(tmp_path):
    rows = [("my parcel is late " * 11_000, "NA")] * 6 + WESTERN
    assert rows_of(saved(tmp_path, csv_text(rows).encode("cp1252"))) == rows


def test_a_guessed_encoding_is_said_aloud_with_some_words_and_the_flag(tmp_path):
    rows = [("Очень хороший фильм", "да"), ("совсем плохо и скучно", "нет")] * 3
    path = saved(tmp_path, csv_text(rows).encode("cp1251"))
    assert rows_of(path) == rows
    [notice] = read(path).notices
    assert all(part in notice for part in ("cp1251", "Очень хороший", "--encoding"))
    assert read(path, encoding="cp1251").notices == []
    assert "utf-8" in read(saved(tmp_path, csv_text(PLAIN))).description


def test_a_stray_byte_in_utf_8_never_passes_in_silence(tmp_path):
    path = saved(tmp_path, csv_text(CHINESE).encode() + b"caf\xe9,NA\r\n")
    assert "--encoding" in read(path).notices[0]
    with pytest.raises(AttnserveError, match="line 16, is not valid utf-8"):
        read(path, encoding="utf-8")


def test_excel_cells_are_read_as_they_are_shown(tmp_path):
    cells = [
        ("Report",),
        (),
        (None, "Text", "Label"),
        (None, "one", 1),
        (None, 2, 1.0),
        (None, "yes", True),
    ]
    path = workbook(
        tmp_path / "d.xlsx", [("About this file",)], Data=[*cells, (None, "lost", "#N/A")]
    )
    assert rows_of(path) == [("one", "1"), ("2", "1"), ("yes", "TRUE")]
    assert "Rows without a label: 1, first at row 7." in read(path).notices[-1]
    with pytest.raises(AttnserveError, match="--sheet one of: 'Sheet', 'Data'"):
        read(path, sheet="Other")


def test_parquet_takes_class_names_from_hugging_faces_metadata(tmp_path):
    features = {"info": {"features": {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}}}
    columns = {"text": ["good one", "bad one", "unseen"], "label": [1, 0, -1]}
    table = pyarrow.table(columns, metadata={"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    assert rows_of(tmp_path / "d.parquet") == [("good one", "pos"), ("bad one", "neg")]


def test_a_folder_for_each_class(tmp_path):
    for name in ("neg/1.txt", "pos/1.txt", "pos/.DS_Store", "unsup/1.txt", "urls.txt"):
        (path := tmp_path / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"café {name}".encode("utf-16" if "neg" in name else "utf-8"))
    assert rows_of(tmp_path / "train") == [("café neg/1.txt", "neg"), ("café pos/1.txt", "pos")]
    with pytest.raises(AttnserveError, match="It holds 'train'"):
        read(tmp_path)


def test_a_file_for_each_class(tmp_path):
    saved(tmp_path, "one\r\n\r\ntwo, three\r\n", "a b.txt"), saved(tmp_path, "four", "c.txt")
    assert rows_of(tmp_path) == [("one", "a b"), ("two, three", "a b"), ("four", "c")]
    saved(tmp_path, "a document", "doc17.txt")
    with pytest.raises(AttnserveError, match="not a folder of classes"):
        read(tmp_path)


def test_a_zip_of_one_data_file_is_that_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "d.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("export/", "__MACOSX/export/._all.jsonl", "export/all.jsonl"):
            archive.writestr(name, json_lines(PLAIN))
    assert rows_of(path) == PLAIN
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("ann.jsonl", json_lines(PLAIN))
    with pytest.raises(AttnserveError, match="zip archive of 2 files"):
        read(path)


@pytest.mark.parametrize(("name", "kind"), [("nlu.yml", "YAML"), ("a.msg", "Outlook")])
def test_what_is_not_read_is_refused_by_its_name(name, kind, tmp_path):
    with pytest.raises(AttnserveError, match=kind):
        read(saved(tmp_path, "a,b\n", name))


def test_a_stray_cell_far_from_the_table_is_refused_before_it_fills_the_memory(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "d.xlsx", PLAIN))
    book.active["BZ1048576"].number_format = "0.0"
    book.save(tmp_path / "d.xlsx")
    assert rows_of(tmp_path / "d.xlsx") == PLAIN
    book.active["BZ1048576"] = "x"
    book.save(tmp_path / "d.xlsx")
    with zipfile.ZipFile(tmp_path / "d.ods", "w") as archive:
        empty = '<table:table-row table:number-rows-repeated="1000000"></table:table-row>'
        far = '<table:table-cell table:number-columns-repeated="60" office:value-type="string"/>'
        archive.writestr("content.xml", f"{empty}<table:table-row>{far}</table:table-row>")
    for name in ("d.xlsx", "d.ods"):
        with pytest.raises(AttnserveError, match="stray cell"):
            read(tmp_path / name)


def test_gzip_on_standard_input():
    result = succeeds("inspect", "-", "--json", stdin=gzip.compress(json_lines(PLAIN).encode()))
    assert json.loads(result.out)["labels"] == {"NA": 4, "01": 4, "1": 4}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is empty"),
        (b"text,label\n", "no rows"),
        (b"just one\ncolumn here\n", "each text needs a label"),
        (bytes(range(256)) * 9, "not a text file"),
        (b"\xd0\xcf\x11\xe0 old", "damaged workbook"),
        (b"PK\x03\x04 cut", "cut or locked archive"),
        (b"PAR1\x15 cut", "damaged Parquet"),
        (gzip.compress(b"text,label\n" * 99)[:30], "cut or locked archive"),
        (b"\xff\xff\xff\xff\xc0\x01\0\0\x10", "an Arrow file"),
        (b"\xef\xbb\xbf <html><table><tr><td>a,b", "HTML or XML"),
        (b'[{"text": "a", "label": "b"},\n{"text": }]', "line 2, column 10"),
        (b"[" * 100_000, "nested"),
        (b"text,label\n" + b"x" * 10_000_001 + b",a\n", "line 2, is over the limit of 10,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_read_say_why(content, reason, tmp_path):
    with pytest.raises(AttnserveError, match=reason):
        read(saved(tmp_path, content, "data.xls"))


def test_a_gzip_bomb_is_refused(tmp_path):
    with pytest.raises(AttnserveError, match="unpacks to over 512 MiB"):
        read(saved(tmp_path, gzip.compress(b"\n" * source.BLOCK * 8) * 200))


def test_a_workbook_bomb_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
        archive.filelist[0].file_size = 2**30
    with pytest.raises(AttnserveError, match="unpacks to over"):
        read(tmp_path / "d.xlsx")


characters = st.sampled_from([*"ab ,;|\t\"'\n\r\\=é好", "\r\n"]) | st.characters(
    categories=["L", "P", "S"]
)
texts = st.lists(characters, min_size=1).map("".join).filter(lambda text: not is_blank(text))
tables = st.lists(st.tuples(texts, st.sampled_from(["NA", "01", "好评"])), min_size=1, max_size=8)


@given(tables, st.sampled_from([",", ";", "\t", "|", "json"]), st.sampled_from(["utf-8", "utf-16"]))
def test_what_is_written_is_read_back(tmp_path, rows, separator, encoding):
    text = json_lines(rows) if separator == "json" else csv_text(rows, delimiter=separator)
    assert rows_of(saved(tmp_path, text.encode(encoding))) == rows


@settings(max_examples=25)
@given(tables)
def test_parquet_is_read_back(tmp_path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records(rows)), tmp_path / "d")
    assert rows_of(tmp_path / "d") == rows


FRAGMENTS = [
    b'"',
    b",",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"{",
    b"[",
    b"]",
    b"_!_",
    b"sep=",
    b"__label__",
]
edits = st.lists(
    st.tuples(st.integers(0, 400), st.integers(0, 300), st.sampled_from(FRAGMENTS)), max_size=5
)


@settings(max_examples=400)
@given(st.sampled_from([text for text in SAVED_AS.values() if isinstance(text, str)]), edits)
def test_a_mangled_file_gives_rows_or_a_message(tmp_path, text, edits):
    content = bytearray(text.encode())
    for start, length, fragment in edits:
        content[start : start + length] = fragment
    try:
        outcome = (
            load_dataset([saved(tmp_path, bytes(content))], ReadOptions(), Reporter())
            .by_question[0]
            .texts
        )
    except AttnserveError as error:
        outcome = str(error)
    assert outcome
