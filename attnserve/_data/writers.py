"""Tables of results as CSV, JSON Lines or Parquet, written a chunk at a time."""

import csv
import gzip
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from attnserve._data.formats import open_table
from attnserve._data.options import ReadOptions
from attnserve._data.parquet import times_as_text
from attnserve._data.provenance import REASON, SUGGESTED, Provenance
from attnserve._data.source import STANDARD_INPUT
from attnserve._data.table import cell_text
from attnserve._errors import AttnserveError, listed
from attnserve._system.arguments import file_to_write
from attnserve._system.files import replacing
from attnserve._text.escaping import OBEYED

WriteRows = Callable[[list[list[Any]]], None]

STANDARD_OUTPUT = Path("-")
STRINGS = "a list of strings"  # a column's type, which Arrow has no short name for
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# An amount such as -1,250.50, -$3, +4% or -1e-3, which a spreadsheet reads as a number.
_NUMBER = re.compile(r" *[-+][$€£¥]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)? ?[%$€£¥]? *")
_ROW_GROUP_BYTES = 16 * 2**20


class Verbatim(str):
    """A cell that the file's owner typed into it, which may well be a formula."""


def check_distinct(source: Path, output: Path) -> None:
    if output == STANDARD_OUTPUT or not output.exists():
        return
    read = os.fstat(sys.stdin.fileno()) if source == STANDARD_INPUT else source.stat()
    inside = source.is_dir() and output.resolve().is_relative_to(source.resolve())
    if inside or os.path.samestat(read, output.stat()):
        raise AttnserveError(f"--output {output} is the input. Give the results another name.")


def check_nothing_added(output: Path, columns: Iterable[str]) -> None:
    """A file of ours is not replaced by these `columns` once a person has filled in another."""
    if output == STANDARD_OUTPUT or not output.is_file():
        return
    names, coming = [], {*columns, "line", "row", "item", "file", "place"}
    with suppress(AttnserveError), open_table(output, ReadOptions(labelled=False)) as table:
        own, ours = table.own_columns, Provenance(table.own_columns).written
        # Those before ours came from the input, but for those in which `label` answers.
        added = [at for at in range(min(ours, default=len(own)), len(own)) if own[at] not in coming]
        starts = {name: "" if name == "label" else f"{name}_" for name in own}
        added += [
            own.index(x) for x in own if {starts[x] + SUGGESTED, starts[x] + REASON} <= {*own}
        ]
        for at in (at for at in added if at not in ours):
            names += [own[at]] * any(cell_text(row.cells[at]).strip() for row in table.rows())
    if names:
        raise AttnserveError(
            f"{output} has {listed(names)} filled in, which would be lost. Choose another "
            "--output, or delete that file."
        )


def unguarded(cell: str) -> str:
    """Without the apostrophe by which our CSV keeps a spreadsheet from running a cell."""
    return cell[1:] if cell[:1] == "'" and _looks_like_a_formula(cell[1:]) else cell


def _looks_like_a_formula(text: str) -> bool:
    return text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)


def table_to_write(output: object, *sources: object) -> Path:
    """Finds out now, and not after the work, whether the results of this data can be written."""
    path = file_to_write("--output", output)
    output_format(path)
    for source in sources:
        if isinstance(source, str | os.PathLike):
            check_distinct(Path(source), path)
    return path


def write_table(path: Path, types: dict[str, str], rows: list[list[Any]]) -> None:
    with open_writer(path, list(types), types) as write:
        if rows:
            write(rows)


def output_format(path: Path) -> str:
    name = path.name.lower()
    if path == STANDARD_OUTPUT or name.endswith((".jsonl", ".ndjson", ".jsonl.gz")):
        return "jsonl"
    if name.endswith((".csv", ".csv.gz")):
        return "csv"
    if name.endswith(".parquet"):
        return "parquet"
    raise AttnserveError("--output must end in .csv (which Excel opens), .jsonl or .parquet.")


@contextmanager
def open_writer(path: Path, columns: list[str], arrow_types: dict[str, Any]) -> Iterator[WriteRows]:
    """The file takes its name only once it is complete."""
    kind = output_format(path)
    with ExitStack() as stack:
        file = (
            sys.stdout.buffer if path == STANDARD_OUTPUT else stack.enter_context(replacing(path))
        )
        if path.suffix.lower() == ".gz":
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(path.stem, "wb", 6, file)))
        if kind == "parquet":
            yield stack.enter_context(_parquet(file, columns, arrow_types))
        else:
            yield (_csv if kind == "csv" else _json_lines)(file, columns)
        file.flush()


def _encoded(text: str) -> bytes:
    # JSON input can hold half a surrogate pair. This writes it as the escape that it came as.
    return text.encode(errors="backslashreplace")


def _spreadsheet_cell(cell: Any) -> str:
    text = cell_text(cell)
    risky = _looks_like_a_formula(text) and not isinstance(cell, Verbatim)
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text


def _csv(file: IO[bytes], columns: list[str]) -> WriteRows:
    def write(rows: list[list[Any]]) -> None:
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_spreadsheet_cell, row) for row in rows)
        file.write(_encoded(buffer.getvalue()))

    file.write("\ufeff".encode())  # without this mark, Excel takes the file for a legacy encoding
    write([list(columns)])
    return write


def _json_lines(file: IO[bytes], columns: list[str]) -> WriteRows:
    encode = json.JSONEncoder(ensure_ascii=False, default=cell_text).encode

    def line(row: list[Any]) -> str:
        text = encode(dict(zip(columns, row, strict=True)))
        if "NaN" in text or "Infinity" in text:  # JSON has neither, at any depth
            text = encode(json.loads(text, parse_constant=lambda _: None))
        # JSON lets through some characters that a terminal would obey.
        return OBEYED.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"

    def write(rows: list[list[Any]]) -> None:
        file.write(_encoded("".join(map(line, rows))))

    return write


def _text_cell(cell: Any) -> bytes | None:
    return None if cell is None else _encoded(cell_text(cell))


@contextmanager
def _parquet(file: IO[bytes], columns: list[str], types: dict[str, Any]) -> Iterator[WriteRows]:
    """Columns without another type in `types` are written as text."""
    import pyarrow
    import pyarrow.parquet

    kinds = [types.get(name, "string") for name in columns]
    kinds = [pyarrow.list_(pyarrow.string()) if kind is STRINGS else kind for kind in kinds]
    schema = pyarrow.schema(zip(map(_encoded, columns), kinds, strict=True))
    held: list[Any] = []

    def array(kind: Any, cells: tuple[Any, ...]) -> Any:
        if kind == pyarrow.string():
            return list(map(_text_cell, cells))
        try:
            return pyarrow.array(cells, kind)
        except pyarrow.ArrowTypeError:  # times that were read as text
            plain = json.loads(json.dumps(cells, default=str))
            return pyarrow.array(plain, times_as_text(kind)).cast(kind)

    def flush() -> None:
        writer.write_table(pyarrow.Table.from_batches(held, schema))
        held.clear()

    def write(rows: list[list[Any]]) -> None:
        columns = zip(schema.types, zip(*rows, strict=True), strict=True)
        held.append(pyarrow.record_batch([array(*column) for column in columns], schema=schema))
        if sum(batch.nbytes for batch in held) > _ROW_GROUP_BYTES:
            flush()

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        yield write
        flush()
