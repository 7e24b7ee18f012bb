"""Which format a file has. Its contents decide; its name only settles doubts."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from attnserve._data.delimited import read_delimited
from attnserve._data.encoding import SAMPLE_BYTES, choose_encoding, decoded
from attnserve._data.folders import read_folders
from attnserve._data.json_rows import parses, read_json_document, read_json_lines
from attnserve._data.lines import has_fasttext_labels, read_fasttext, read_plain_lines
from attnserve._data.options import ReadOptions
from attnserve._data.parquet import read_parquet
from attnserve._data.source import BLOCK, Source, open_source
from attnserve._data.table import Table
from attnserve._data.workbooks import read_workbook
from attnserve._errors import AttnserveError

_NOT_READ = {
    b"BZh91AY": "packed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it, or use gzip",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"Rar!\x1a": "a RAR archive. Unpack it",
    b"%PDF-": "a PDF. Save the rows as CSV or .xlsx",
    b"SQLite format 3": "a database. Export the rows as CSV",
    b"ARROW1\0": "an Arrow file. Save it as Parquet",
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@contextmanager
def open_table(path: Path, options: ReadOptions) -> Iterator[Table]:
    if path.is_dir():
        yield read_folders(path, options)
    else:
        with open_source(path) as source:
            yield _read(source, options)


def _read(source: Source, options: ReadOptions) -> Table:
    with source.open() as file:
        head = file.read(min(source.size, SAMPLE_BYTES + 1))
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(source, options)
    if head.startswith(b"PAR1\x15"):
        return read_parquet(source)
    if head[257:265] in (b"ustar\x0000", b"ustar  \0"):
        raise AttnserveError(f"{source.name} is a tar archive. Unpack it.")
    for magic, what in _NOT_READ.items():
        if head.startswith(magic):
            raise AttnserveError(f"{source.name} is {what}.")
    encoding, notices = choose_encoding(head, options.encoding)
    table = _read_text(source, encoding, head[:BLOCK].decode(encoding, "replace"), options)
    table.notices[:0] = notices
    table.description += f", {encoding}"
    if table.size is None:
        table.size = sum(block.count(b"\n") for block in source.blocks()) or None
    return table


def _read_text(source: Source, encoding: str, start: str, options: ReadOptions) -> Table:
    lines, start = partial(source.lines, encoding), start.lstrip("\ufeff")
    head = list(islice(filter(str.strip, io.StringIO(start, None)), 20))
    if not head and not any(map(str.strip, lines())):
        raise AttnserveError(f"{source.name} is empty.")
    opening = "".join(start[:1000].split())[:2]

    if options.separator is None:
        json_lines = sum(map(parses, head))
        is_json = source.suffix in _JSON_SUFFIXES or opening in ('{"', "[{", '["', "[[")
        if len(head) > 1 and (json_lines > len(head) / 2 or (is_json and parses(head[0]))):
            return read_json_lines(source.name, lines, options)
        if source.suffix in _JSON_SUFFIXES[1:] and opening[:1] != "[" and head[:1] != ["{\n"]:
            return read_json_lines(source.name, lines, options)
        if is_json:
            # Not through `lines`: a document may well be one line that is over their limit.
            text = decoded(source.name, source.path.read_bytes(), encoding)
            return read_json_document(source.name, text, options)
        if sum(map(has_fasttext_labels, head)) > len(head) / 2:
            return read_fasttext(lines)

    if table := read_delimited(source.name, source.suffix, lines, options):
        return table
    if options.class_list and (
        table := read_delimited(source.name, source.suffix, lines, replace(options, separator="\t"))
    ):
        table.description = "one column"
        return table
    if options.labelled:
        raise AttnserveError(
            f"{source.name} seems to have one column, but each text needs a label. Add a label "
            "column, or name what stands between the columns with --separator. If each line's "
            "first word is its label, that is --separator space. (A list of class names needs "
            "--base.)"
        )
    return read_plain_lines(lines)
