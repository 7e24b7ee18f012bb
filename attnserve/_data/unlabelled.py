"""Texts without labels, from files or from memory."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from attnserve._data.columns import ChosenColumns, choose_columns
from attnserve._data.examples import NO_TEXT, Skips, name_of, one_row, plain_key
from attnserve._data.formats import open_table
from attnserve._data.memory import is_data_frame
from attnserve._data.options import ReadOptions
from attnserve._data.several import is_path
from attnserve._data.table import Row, Table, first_filled, is_empty
from attnserve._errors import AttnserveError, counted
from attnserve._system.arguments import many_texts
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank

# A path, or several; or a DataFrame, or strings.
Unlabelled = str | os.PathLike[str] | Iterable[Any]

_T = TypeVar("_T")


def load_unlabelled(data: Unlabelled, like: ReadOptions, reporter: Reporter) -> list[str]:
    """Read as `classify --input` would, for a model trained on a file that was read `like` this."""
    usual = {name: getattr(like, name) for name in ("usual_text_columns", "usual_labels")}
    options = ReadOptions(encoding=like.encoding, labelled=False, **usual)
    sources = sources_of_texts("unlabelled", data)
    return [text for source in sources for text in _texts(source, options, reporter)]


def sources_of_texts(argument: str, data: Unlabelled) -> list[Any]:
    if isinstance(data, str | os.PathLike) or is_data_frame(data):
        return [data]
    items = many_texts(argument, data)
    return items if items and all(map(is_path, items)) else [items]


def _texts(source: Any, options: ReadOptions, reporter: Reporter) -> list[str]:
    with reading_texts(source, options, reporter) as (_, _, rows):
        return [text for text, _ in rows]


@contextmanager
def reading_texts(
    source: Any, options: ReadOptions, reporter: Reporter
) -> Iterator[tuple[Table, ChosenColumns, Iterator[tuple[str, Row]]]]:
    """Each usable row with its text, one at a time. At the end it says what it read."""
    count, skips = 0, Skips()

    def usable() -> Iterator[tuple[str, Row]]:
        nonlocal count
        for row in table.rows():
            text = columns.text_of(row.cells)
            if not row.fault and not is_blank(text):
                count += 1
                yield text, row
            elif row.fault or not is_empty(row.cells):
                skips.add(row.fault or NO_TEXT, table.where(row.place))

    with open_table(source, options) as table:
        columns = text_columns(table, name_of(source), options, reporter)
        yield table, columns, usable()
    reporter.info(f"Read {counted(count, 'unlabelled text')}.")
    reporter.warn(*(f"Skipped {skip}." for skip in skips.describe()))


def text_columns(
    table: Table, name: str, options: ReadOptions, reporter: Reporter
) -> ChosenColumns:
    """Chooses them, and says how the table is read."""
    if not (sample := first_filled(table.rows())):
        raise AttnserveError(f"{name} has no rows, beyond perhaps a header.")
    columns = choose_columns(table, sample, options)
    reporter.info(f"Reading {name}: {table.description}; {columns.describe(table)}.")
    texts = (columns.text_of(row.cells) for row in sample if not row.fault)
    reporter.info(f"{one_row(next(filter(str.strip, texts), ''))}.")
    reporter.warn(*table.notices)
    return columns


def digest(text: str) -> int:
    content = text.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def sample_of(
    items: Iterable[tuple[str, _T]], count: int, reporter: Reporter
) -> list[tuple[str, _T]]:
    """Of texts, each with anything, in their order and without copies.

    It goes by a hash of the text, so the sample of a file that has grown is mostly the same.
    """
    kept: dict[int, tuple[str, _T]] = {}
    limit = math.inf

    def trim() -> None:
        nonlocal kept, limit
        if len(kept) > count:
            limit = sorted(kept)[count]
            kept = {key: item for key, item in kept.items() if key < limit}

    for item in items:
        if (key := digest(plain_key(item[0]))) < limit:
            kept.setdefault(key, item)
        if len(kept) > 2 * count:
            trim()
    trim()
    if limit < math.inf:
        reporter.info(f"A sample of {count:,} of the unlabelled texts is used.")
    return list(kept.values())
