"""A list of the classes, each perhaps with a description."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attnserve._data.formats import open_table
from attnserve._data.options import ReadOptions
from attnserve._data.profile import LABEL_NAMES, fold, fold_label
from attnserve._data.table import cell_text, is_empty
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._system.arguments import wrong_argument
from attnserve._system.reporter import Reporter

# A path; or names, or descriptions by name.
Classes = str | os.PathLike[str] | Iterable[str] | Mapping[str, str]

_HEADINGS = LABEL_NAMES | {"name", "names", "classes", "queue", "queues", "class name"}
_MAX_CLASSES, _MAX_NAME = 1000, 80
_FORM = "Give a class on each line, or a CSV of two columns: its name and a description."


def load_classes(source: Classes, reporter: Reporter) -> dict[str, str]:
    """Each name, with its description or an empty string."""
    if isinstance(source, str | os.PathLike):
        rows, name = _rows_of(Path(source)), os.fspath(source)
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        pairs = source.items() if isinstance(source, Mapping) else ((x, "") for x in source)
        rows, name = [[cell_text(cell).strip() for cell in pair] for pair in pairs], "classes"
    else:
        raise wrong_argument("classes", "a path, a list of names or a dictionary", source)
    classes: dict[str, tuple[str, str]] = {}
    for label, *rest in rows:
        if not label or len(label) > _MAX_NAME or any(rest[1:]):
            raise AttnserveError(f"{name} has the row {quoted(', '.join([label, *rest]))}. {_FORM}")
        if fold_label(label) in classes:
            raise AttnserveError(f"{name} has the class {quoted(label)} twice. Remove one.")
        classes[fold_label(label)] = label, "".join(rest)
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise AttnserveError(
            f"{name} must have from 2 to {_MAX_CLASSES:,} classes, not {len(classes):,}. {_FORM}"
        )
    found = dict(classes.values())
    described = sum(map(bool, found.values()))
    reporter.info(
        f"{len(found):,} classes, {described:,} of them described: {listed(list(found))}."
    )
    return found


def _rows_of(path: Path) -> list[list[str]]:
    # In plain text a comma is part of a name, and only a tab starts a description.
    separator = "\t" if path.suffix.lower() in ("", ".txt") else None
    options = ReadOptions(separator=separator, header=False, labelled=False, class_list=True)
    rows: list[list[Any]] = []
    with open_table(path, options) as table:
        for row in table.rows():
            if row.fault:
                raise AttnserveError(f"{path}: {table.where(row.place)} {row.fault}. {_FORM}")
            if not is_empty(row.cells):
                rows.append([cell_text(cell).strip() for cell in row.cells])
    return rows[bool(rows) and fold(rows[0][0]) in _HEADINGS :]
