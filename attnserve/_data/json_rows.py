"""JSON Lines, and one JSON document that holds the rows."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from attnserve._data.grid import check_column_count, table_of_grid
from attnserve._data.nested import fields_in
from attnserve._data.options import ReadOptions
from attnserve._data.profile import LABEL_NAMES, TEXT_NAMES, Profile, name_rank
from attnserve._data.source import LONGEST_FIELD, field_too_long
from attnserve._data.table import SAMPLE_ROWS, Row, Table, has_fields
from attnserve._errors import AttnserveError, listed

# A place, what was parsed there, and the raw line if that failed.
_Records = Callable[[], Iterator[tuple[int, Any, str | None]]]

# Unlike orjson, this parser keeps long integers whole, and takes the NaN that Python writes.
_parse = json.JSONDecoder(strict=False).decode


def parses(line: str) -> bool:
    try:
        return isinstance(_parse(line), dict | list)
    except (ValueError, RecursionError):
        return False


def read_json_lines(name: str, lines: Callable[[], Iterator[str]], options: ReadOptions) -> Table:
    def records() -> Iterator[tuple[int, Any, str | None]]:
        for number, line in enumerate(lines(), 1):
            if line.strip():
                try:
                    yield number, _parse(line), None
                except (ValueError, RecursionError):
                    yield number, None, line.rstrip("\r\n")

    return _table(name, "JSON Lines", records, options)


def read_json_document(name: str, text: str, options: ReadOptions) -> Table:
    try:
        items, left_out = _items(_parse(text), options.sheet)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")  # the place would follow
        raise AttnserveError(
            f"{name}, line {error.lineno:,}, column {error.colno:,}, is not valid JSON: {reason}."
        ) from None
    except (ValueError, RecursionError):
        raise AttnserveError(
            f"{name} has JSON that is nested too deeply, or a number with too many digits. Save "
            "the rows as CSV."
        ) from None
    for number, item in enumerate(items, 1):
        cells = (
            item.values() if isinstance(item, dict) else item if isinstance(item, list) else [item]
        )
        if any(isinstance(cell, str) and len(cell) > LONGEST_FIELD for cell in cells):
            raise field_too_long(name, f"item {number:,}")
    table = _table(name, "JSON", lambda: ((n, x, None) for n, x in enumerate(items, 1)), options)
    table.unit, table.size = "item", len(items)
    if left_out:
        table.notices.append(f"Other lists are not read: {listed(left_out)}. --sheet chooses one.")
    return table


def _items(document: Any, wanted: str | None) -> tuple[list[Any], list[str]]:
    """The rows, and any other lists of objects.

    Besides a plain array: pandas' layouts, a list for each column or class, or an array under keys.
    """
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document], []
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]], []
    by_key = bool(values) and all(isinstance(value, dict) for value in values)
    tables = dict(_lists_of_objects(document))
    tables.pop("schema.fields", None)  # where pandas describes its columns
    if wanted and wanted not in tables:
        raise AttnserveError(f"There is no such list. Give --sheet one of: {listed(list(tables))}.")
    if tables and (wanted or not (by_key and len(values) >= max(map(len, tables.values())))):
        best = wanted or max(tables, key=lambda key: _labelled_texts(tables[key]))
        return tables.pop(best), [] if wanted else list(tables)
    has_names = any(name_rank(key, TEXT_NAMES | LABEL_NAMES) == 2 for key in document)
    if values and all(isinstance(value, list) and value for value in values):
        if not has_names and not any(Profile(value).categorical for value in values):
            return [{"text": x, "label": key} for key in document for x in document[key]], []
        if len(set(map(len, values))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)], []
    # By pandas' default, each column is an object, keyed by the index.
    if by_key and (has_names or len(values) < len(values[0])) and not TEXT_NAMES & {*values[0]}:
        keys = dict.fromkeys(key for value in values for key in value)
        return [{column: document[column].get(key) for column in document} for key in keys], []
    return values if by_key else [document], []


def _lists_of_objects(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _lists_of_objects(value, f"{prefix}{key}.")
        elif isinstance(value, list) and has_fields(value):
            yield prefix + key, value


def _labelled_texts(items: list[Any]) -> float:
    """About how many different texts a list holds. Without a sign of labels, they count less."""
    fields = fields_in(["item"], [some := items[:SAMPLE_ROWS]])
    columns = (Profile(cells if isinstance(cells, list) else [cells]) for cells in fields.values())
    texts = max((len(column.counts) for column in columns if column.wordiness >= 3), default=0)
    has_labels = any(name_rank(key, LABEL_NAMES) for name in fields for key in name.split("."))
    return (texts + 0.01 * len(some)) * len(items) / len(some) * (1 if has_labels else 0.1)


def _table(name: str, description: str, records: _Records, options: ReadOptions) -> Table:
    # Every record is looked at, because a key may first appear in the last one.
    keys: dict[str, Any] = {}
    lists, nested = 0, False
    for _, item, _ in records():
        if isinstance(item, dict):
            keys |= item
            check_column_count(name, len(keys))
        lists += isinstance(item, list)
        if isinstance(item, dict | list) and not nested:
            nested = any(map(has_fields, item.values() if isinstance(item, dict) else item))
    if lists and not keys:

        def grid() -> Iterator[Row]:
            for place, item, raw in records():
                fault = None if isinstance(item, list) else "is not a JSON array"
                yield Row(place, [raw or item] if fault else item, fault)

        return replace(table_of_grid(name, description, grid, options), has_objects=nested)
    columns = list(keys) or ["text"]

    def rows() -> Iterator[Row]:
        for place, item, raw in records():
            if isinstance(item, dict):
                yield Row(place, list(map(item.get, columns)))
            elif isinstance(item, str) and not keys:
                yield Row(place, [item])
            else:
                fault = "is not valid JSON" if raw else "is not a JSON object"
                yield Row(place, [raw or item, *[None] * (len(columns) - 1)], fault)

    return Table(description, columns, rows, has_objects=nested)
