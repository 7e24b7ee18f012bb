"""Rows that are already in memory: a pandas DataFrame, (text, label) pairs, or strings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from attnserve._data.grid import unique_names
from attnserve._data.table import Row, Table
from attnserve._system.arguments import wrong_argument


def is_data_frame(data: object) -> bool:
    # By what it offers, so that pandas need not be installed.
    return hasattr(data, "itertuples") and hasattr(data, "columns")


def read_data_frame(frame: Any) -> Table:
    columns = unique_names([str(name) for name in frame.columns])
    rows = list(frame.itertuples(index=False, name=None))
    return replace(_table("a DataFrame", columns, rows), has_objects=True)


def read_pairs(pairs: object) -> Table:
    if not isinstance(pairs, Iterable) or isinstance(pairs, bytes | Mapping):
        raise wrong_argument("The data", "a path, a DataFrame or (text, label) pairs", type(pairs))
    rows = list(map(plain_cell, pairs))
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != 2:
            raise wrong_argument(f"Row {number:,}", f"a (text, label) pair{_or_frame(row)}", row)
    return replace(_table("pairs", ["text", "label"], rows), text_among=[0], labels_among=[1])


def read_strings(strings: list[Any]) -> Table:
    for number, text in enumerate(map(plain_cell, strings), 1):
        if not isinstance(text, str | None):
            raise wrong_argument(f"Unlabelled row {number:,}", f"a string{_or_frame(text)}", text)
    return _table("strings", ["text"], [[text] for text in strings])


def _or_frame(row: object) -> str:
    return " (give dictionaries as a DataFrame)" * isinstance(row, Mapping)


def _table(description: str, columns: list[str], rows: list[Any]) -> Table:
    return Table(
        description,
        columns,
        lambda: (Row(place, list(map(plain_cell, cells))) for place, cells in enumerate(rows, 1)),
        unit="row",
        size=len(rows),
    )


def plain_cell(cell: Any) -> Any:
    """As a file would give it: Python's own types, and None for each of pandas' kinds of gap."""
    if hasattr(cell, "tolist"):  # a NumPy number or array
        cell = cell.tolist()
    if isinstance(cell, tuple | set | frozenset):
        return list(cell) if isinstance(cell, tuple) else sorted(cell, key=str)
    try:
        return None if cell != cell else cell
    except TypeError:  # pandas.NA is neither true nor false
        return None
