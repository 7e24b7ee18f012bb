"""Fields of nested objects as further columns, with dotted names such as `data.text`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from attnserve._data.table import Row, Table, cell_text

# The commonest are kept, since an object whose keys are ids has no end of fields.
_MAX_FIELDS, _DEEPEST = 500, 12


def with_nested_columns(table: Table) -> Table:
    seen: Counter[str] = Counter()
    for row in table.rows():
        seen.update(_fields(table.columns, row.cells).keys())
    common = {name for name, _ in seen.most_common(_MAX_FIELDS)}.difference(table.columns)
    names = [name for name in seen if name in common]

    def rows() -> Iterator[Row]:
        for row in table.rows():
            fields = _fields(table.columns, row.cells)
            yield row._replace(cells=[*row.cells, *map(fields.get, names)])

    columns = table.columns + names
    return replace(table, columns=columns, rows=rows, nested=len(names)) if names else table


def _fields(columns: list[str], cells: list[Any]) -> dict[str, Any]:
    """A field of the objects in a list has all their different values."""
    found: dict[str, dict[str, Any]] = {}

    def walk(name: str, value: Any, depth: int) -> None:
        if isinstance(value, dict) and depth < _DEEPEST:
            for key, inner in value.items():
                walk(f"{name}.{key}", inner, depth + 1)
        elif isinstance(value, list) and depth < _DEEPEST:
            for item in value:
                walk(name, item, depth + 1)
        elif value is not None and name != column:
            found.setdefault(name, {})[cell_text(value)] = value

    for column, cell in zip(columns, cells, strict=True):
        if has_fields(cell):
            walk(column, cell, 0)
    values = {name: list(different.values()) for name, different in found.items()}
    return {name: some[0] if len(some) == 1 else some for name, some in values.items()}


def has_fields(cell: Any) -> bool:
    return isinstance(cell[0] if isinstance(cell, list) and cell else cell, dict)
