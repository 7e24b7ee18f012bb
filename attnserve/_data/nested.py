"""Any nested file as plain columns, with dotted names such as `data.text`."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from attnserve._data.profile import LABEL_NAMES, Profile, name_rank
from attnserve._data.table import Row, Table, cell_text, first_filled, has_fields

# The commonest are kept, since an object whose keys are ids has no end of fields.
_MAX_FIELDS, _DEEPEST = 500, 16
_EXAMPLES = frozenset(
    ["patterns", "examples", "utterances", "samples", "phrases", "texts", "questions"]
)


def flattened(table: Table) -> Table:
    sample = [row.cells for row in first_filled(table.rows())]
    if (at := _examples_column(table.columns, sample)) is None:
        has_objects = table.has_objects or any(has_fields(x) for cells in sample for x in cells)
        return _with_fields(table) if has_objects else table

    def rows() -> Iterator[Row]:
        for row in table.rows():
            for item in row.cells[at] if isinstance(row.cells[at], list) else [row.cells[at]]:
                yield row._replace(cells=[*row.cells[:at], item, *row.cells[at + 1 :]])

    flat = _with_fields(replace(table, rows=rows))
    inside, every = flat.fields_of(table.columns[at]) or [at], range(len(flat.columns))
    return replace(flat, text_among=inside, labels_among=[i for i in every if i not in inside])


def _examples_column(names: list[str], sample: list[list[Any]]) -> int | None:
    """Where each row is a class with a list of its texts, as chatbots keep their intents."""
    columns = list(enumerate(zip(*sample, strict=True)))
    lists = {at: [x for x in cells if isinstance(x, list)] for at, cells in columns}
    if not any(lists.values()):
        return None
    titles = [names[at] for at, cells in columns if not lists[at] and Profile(cells).novelty == 1]
    found = [at for at in lists if lists[at] and name_rank(names[at], _EXAMPLES)]
    if not any(name_rank(name, LABEL_NAMES | {"name"}) for name in titles):
        return None
    if not found and len(sample) > 1 and any(name_rank(x, LABEL_NAMES) for x in titles):
        found = [at for at in lists if Profile(x for y in lists[at] for x in y).wordiness >= 2]
    return found[0] if len(found) == 1 else None


def _with_fields(table: Table) -> Table:
    seen: Counter[str] = Counter()
    for row in table.rows():
        seen.update(fields_in(table.columns, row.cells).keys())
    common = {name for name, _ in seen.most_common(_MAX_FIELDS)}.difference(table.columns)
    names = [name for name in seen if name in common]

    def rows() -> Iterator[Row]:
        for row in table.rows():
            fields = fields_in(table.columns, row.cells)
            yield row._replace(cells=[*row.cells, *map(fields.get, names)])

    columns = table.columns + names
    return replace(table, columns=columns, rows=rows, nested=len(names)) if names else table


def fields_in(columns: list[str], cells: list[Any]) -> dict[str, Any]:
    """A field of the objects in a list has all their values. A list in a list is a path."""
    found: dict[str, list[Any]] = {}

    def walk(name: str, value: Any, depth: int, in_list: bool = False) -> None:
        if isinstance(value, dict) and depth < _DEEPEST:
            for key, inner in value.items():
                # A document nests its paragraphs to any depth, and is still one column.
                walk(name if name.endswith(f".{key}" * 2) else f"{name}.{key}", inner, depth + 1)
        elif isinstance(value, list) and depth < _DEEPEST:
            is_path = in_list and value and all(isinstance(item, str) for item in value)
            for item in ["/".join(value)] if is_path else value:
                walk(name, item, depth + 1, True)
        elif value is not None and name != column:
            found.setdefault(name, []).append(value)

    for column, cell in zip(columns, cells, strict=True):
        if has_fields(cell):
            with suppress(ValueError, RecursionError):
                walk(column, json.loads(cell) if isinstance(cell, str) else cell, 0)
    return {
        x: some[0] if len(set(map(cell_text, some))) == 1 else some for x, some in found.items()
    }
