"""Texts without labels, from files or from memory."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from attnserve._data.columns import choose_columns
from attnserve._data.examples import Skips, name_of
from attnserve._data.formats import open_table
from attnserve._data.grid import first_filled
from attnserve._data.memory import is_data_frame, read_data_frame, read_strings
from attnserve._data.options import ReadOptions
from attnserve._data.several import is_path
from attnserve._data.table import Table, is_empty
from attnserve._errors import AttnserveError
from attnserve._system.arguments import wrong_argument
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank

# A path, or several; or a DataFrame, or strings.
Unlabelled = str | os.PathLike[str] | Iterable[Any]


def load_unlabelled(data: Unlabelled, like: ReadOptions, reporter: Reporter) -> list[str]:
    """Read as `classify --input` would, for a model trained on a file that was read `like` this."""
    options = ReadOptions(
        encoding=like.encoding, labelled=False, usual_text_columns=like.usual_text_columns
    )
    sources: list[Any] = [data]
    if not (isinstance(data, str | os.PathLike) or is_data_frame(data)):
        if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping):
            raise wrong_argument("unlabelled", "paths, a DataFrame or strings", type(data))
        items = list(data)
        sources = items if items and all(map(is_path, items)) else [items]
    return [text for source in sources for text in _texts(source, options, reporter)]


def _opened(source: Any, options: ReadOptions) -> AbstractContextManager[Table]:
    if isinstance(source, str | os.PathLike):
        return open_table(Path(source), options)
    return nullcontext(read_data_frame(source) if is_data_frame(source) else read_strings(source))


def _texts(source: Any, options: ReadOptions, reporter: Reporter) -> list[str]:
    texts, skips = [], Skips()
    with _opened(source, options) as table:
        sample = first_filled(table.rows())
        if not sample:
            raise AttnserveError(f"There is no unlabelled text in {name_of(source)}.")
        columns = choose_columns(table, sample, options)
        for row in table.rows():
            text = columns.text_of(row.cells)
            if not row.fault and not is_blank(text):
                texts.append(text)
            elif row.fault or not is_empty(row.cells):
                skips.add(row.fault or "has no text", table.where(row.place))
    reporter.info(
        f"Read {len(texts):,} unlabelled texts from {name_of(source)}: {table.description}; "
        f"{columns.describe(table)}."
    )
    reporter.warn(*table.notices, *(f"Skipped {skip}." for skip in skips.describe()))
    return texts
