"""A list of the classes, each perhaps with a description."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import regex

from attnserve._data.formats import open_table
from attnserve._data.options import ReadOptions
from attnserve._data.profile import LABEL_NAMES, TEXT_NAMES, fold, fold_label
from attnserve._data.table import cell_text, is_empty
from attnserve._data.writers import unguarded
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._system.arguments import wrong_argument
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank

# A path; or names, or descriptions by name.
Classes = str | os.PathLike[str] | Iterable[str] | Mapping[str, str]
CLASSES_IN_WORDS = "A file with a class on each line, or with two columns: name and description."

_HEADINGS = LABEL_NAMES | {"name", "names", "classes", "queue", "queues", "class name"}
_DESCRIPTION_HEADINGS = TEXT_NAMES | {"descriptions", "definition", "meaning"}
MAX_CLASSES, MAX_NAME = 1000, 80
_WORD_BREAK = regex.compile(r"[_./\-\s]+|(?<=\p{Ll})(?=\p{Lu})")
_WORD = regex.compile(r"\p{L}{3}|\p{Lo}")
_FORM = "Give a class on each line, or a CSV of two columns: its name and a description."


def class_names(labels: Iterable[str]) -> dict[str, str]:
    """Those that are words, as texts: "card_arrival" says what its class is about."""
    names = {label: _WORD_BREAK.sub(" ", label).strip() for label in labels}
    return {label: x for label, x in names.items() if _WORD.search(x) and not is_blank(x)}


def load_classes(source: Classes, reporter: Reporter, fewest: int = 2) -> dict[str, str]:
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
        if not label or len(label) > MAX_NAME or any(rest[1:]):
            raise AttnserveError(f"{name} has the row {quoted(', '.join([label, *rest]))}. {_FORM}")
        if fold_label(label) in classes:
            raise AttnserveError(f"{name} has the class {quoted(label)} twice. Remove one.")
        classes[fold_label(label)] = label, "".join(rest)
    if not fewest <= len(classes) <= MAX_CLASSES:
        raise AttnserveError(
            f"{name} must have from {fewest} to {MAX_CLASSES:,} classes, not {len(classes):,}. "
            f"{_FORM}"
        )
    found = dict(classes.values())
    described = sum(map(bool, found.values()))
    reporter.info(
        f"{counted(len(found), 'class')}, {described:,} of them described: {listed(list(found))}."
    )
    return found


def _rows_of(path: Path) -> list[list[str]]:
    # In plain text a comma is part of a name, and only a tab starts a description.
    separator = "\t" if path.suffix.lower() in ("", ".txt") else None
    options = ReadOptions(separator=separator, header=False, labelled=False, class_list=True)
    rows: list[list[str]] = []
    with open_table(path, options) as table:
        for row in table.rows():
            if row.fault:
                raise AttnserveError(f"{path}: {table.where(row.place)} {row.fault}. {_FORM}")
            if not is_empty(row.cells) and not cell_text(row.cells[0]).startswith("```"):
                rows.append([" ".join(unguarded(cell_text(x)).split()) for x in row.cells])
    if rows and all(re.search("[,;:]", name) and not any(rest) for name, *rest in rows):
        raise AttnserveError(
            f"Every line of {path} is like {quoted(rows[-1][0])}, which may be a name and its "
            "description. Put a tab between the two, or save them as two columns of a .csv file."
        )
    return _under_any_header(rows)


def _under_any_header(rows: list[list[str]]) -> list[list[str]]:
    """One that names both columns may stand under a title, and in any order."""
    for number, row in enumerate(rows):
        names, descriptions = (
            [column for column, cell in enumerate(row) if fold(cell) in known]
            for known in (_HEADINGS, _DESCRIPTION_HEADINGS)
        )
        if names and descriptions:
            return [[cells[names[0]], cells[descriptions[0]]] for cells in rows[number + 1 :]]
    return rows[bool(rows) and fold(rows[0][0]) in _HEADINGS :]
