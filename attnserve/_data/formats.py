"""Which format a file has. Its contents decide; its name only settles doubts."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from attnserve._data.delimited import TABLE_SUFFIXES, read_delimited
from attnserve._data.encoding import SAMPLE_BYTES, choose_encoding, decoded
from attnserve._data.exports import adapted
from attnserve._data.folders import read_folders, read_parts
from attnserve._data.json_rows import parses, read_json_document, read_json_lines
from attnserve._data.lines import (
    has_fasttext_labels,
    is_chat,
    read_chat,
    read_fasttext,
    read_plain_lines,
)
from attnserve._data.mail import is_mail, read_mail
from attnserve._data.memory import is_data_frame, read_data_frame, read_pairs, read_strings
from attnserve._data.nested import flattened
from attnserve._data.options import ReadOptions
from attnserve._data.parquet import read_parquet
from attnserve._data.record import read_record
from attnserve._data.source import BLOCK, ZIP, Source, open_source
from attnserve._data.table import Table
from attnserve._data.workbooks import read_workbook
from attnserve._errors import AttnserveError

# What is not read, by how it starts or by its suffix.
_REFUSED = {
    r"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "packed with bzip2, xz or Zstandard. Unpack it",
    r"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive. Unpack it",
    r"(?s).{257}ustar(?:\x0000|  \0)": "a tar archive. Unpack it",
    r"ARROW1\0|\xff{4}..\0\0": "an Arrow file. Save it as Parquet",
    r"(?i:(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|table|meta|\?xml))": "HTML or XML. Save it as CSV",
    r"%PDF-|\{\\rtf": "a PDF or RTF document. Save the rows as CSV",
    "SQLite format 3": "a database. Export the rows as CSV",
}
_REFUSED_SUFFIXES = {
    r"\.ya?ml": "YAML. Save the rows as CSV or JSON",
    r"\.(?:msg|pst|ost)": "in a format of Outlook. Save the mail as .eml files, or export a CSV",
    r"\.(?:docx?|odt|pptx?|numbers|sav|dta|pkl|pickle)": "a {} file. Save the rows as CSV",
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@contextmanager
def open_table(data: Any, options: ReadOptions) -> Iterator[Table]:
    """Of a path or a DataFrame; or of pairs or, without labels, strings."""
    with ExitStack() as stack:

        def read_file(path: Path) -> Table:
            _refuse(str(path), _REFUSED_SUFFIXES, path.suffix.lower())
            return _read(stack.enter_context(open_source(path)), options)

        if is_data_frame(data):
            yield adapted(flattened(read_data_frame(data)))
        elif not isinstance(data, str | os.PathLike):
            yield read_pairs(data) if options.labelled else read_strings(data)
        elif not (path := Path(data)).is_dir():
            yield adapted(flattened(read_file(path)))
        elif record := read_record(path, options):
            yield record
        else:
            parts = read_parts(path, read_file)
            yield adapted(flattened(parts)) if parts else read_folders(path, options)


def _refuse(name: str, kinds: dict[str, str], start: str) -> None:
    for sign, what in kinds.items():
        if re.match(sign, start):
            raise AttnserveError(f"{name} is {what.replace('{}', start)}.")


def _read(source: Source, options: ReadOptions) -> Table:
    with source.open() as file:
        head = file.read(min(source.size, SAMPLE_BYTES + 1))
    if head.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        return read_workbook(source, options)
    if head.startswith(b"PAR1\x15"):
        return read_parquet(source)
    if is_mail(source.suffix, head[:BLOCK]):
        return read_mail(source.path)
    if source.suffix not in TABLE_SUFFIXES or not head.startswith(b"<"):  # a first text may be HTML
        _refuse(source.name, _REFUSED, head[:1000].decode("latin-1"))
    encoding, notices = choose_encoding(head, options.encoding)
    table = _read_text(source, encoding, head[:BLOCK].decode(encoding, "replace"), options)
    table.notices[:0] = notices
    table.description += f", {encoding.removesuffix('-sig')}"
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
        if source.suffix not in TABLE_SUFFIXES and is_chat(head):
            return read_chat(lines)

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
            "first word is its label, that is --separator space. To train on a list of class "
            "names alone, choose a pretrained encoder with --base."
        )
    return read_plain_lines(lines)
