"""Labelled texts from any file or from memory, with an account of what was left out."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from attnserve._data.columns import Columns, choose_columns
from attnserve._data.formats import open_table
from attnserve._data.grid import SAMPLE_ROWS
from attnserve._data.memory import is_data_frame, read_data_frame, read_pairs
from attnserve._data.profile import fold
from attnserve._data.table import ReadOptions, Row, Table, cell_text, is_empty
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank

# A path; or a DataFrame, or (text, label) pairs.
Data = str | os.PathLike[str] | Iterable[Any]

_LONGEST_LABEL = 200
_PLACES_SHOWN = 5


@dataclass
class Skips:
    counts: Counter[str] = field(default_factory=Counter)
    places: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, place: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= _PLACES_SHOWN:
            self.places[reason].append(place)

    def describe(self) -> list[str]:
        return [
            f"{count:,} {'row' if count == 1 else 'rows, each of'} which {reason} "
            f"({', '.join(self.places[reason])}{', …' * (count > _PLACES_SHOWN)})"
            for reason, count in self.counts.most_common()
        ]


@dataclass
class Examples:
    texts: list[str]
    labels: list[str]
    groups: list[str] | None = None
    text_columns: list[str] = field(default_factory=list)
    label_column: str | None = None
    description: str = ""
    notices: list[str] = field(default_factory=list)
    skips: Skips = field(default_factory=Skips)
    # By row: the column `rationales` as it was read, where there is one.
    rationales: dict[int, Any] = field(default_factory=dict)


def load_examples(
    data: Data, options: ReadOptions, reporter: Reporter, known_labels: Sequence[str] = ()
) -> Examples:
    """Read labelled texts, and report how they were understood."""
    examples = read_examples(data, options, known_labels)
    reporter.info(
        f"Read {len(examples.texts):,} rows with {len(set(examples.labels)):,} labels from "
        f"{name_of(data)}: {examples.description}."
    )
    reporter.warn(*examples.notices, *(f"Skipped {skip}." for skip in examples.skips.describe()))
    return examples


def name_of(data: Data) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the input"


def read_examples(data: Data, options: ReadOptions, known_labels: Sequence[str] = ()) -> Examples:
    """A label that matches one of `known_labels` but for case and spaces takes its spelling."""
    opened: AbstractContextManager[Table]
    if isinstance(data, str | os.PathLike):
        opened = open_table(Path(data), options)
    elif is_data_frame(data):
        opened = nullcontext(read_data_frame(data))
    else:
        opened = nullcontext(read_pairs(data))
        options = replace(options, text_columns=("text",), label_column="label")
    with opened as table:
        # From all through the file, which may be sorted by label.
        step = max(1, (table.size or 0) // SAMPLE_ROWS)
        filled = (row for row in table.rows() if not is_empty(row.cells))
        sample = [row for index, row in enumerate(filled) if index % step == 0 or index < 100]
        if not sample:
            raise AttnserveError(f"{name_of(data)} has no rows, beyond perhaps a header.")
        columns = choose_columns(table, sample, options)
        examples = _collect(table, columns)

    skipped, usable = examples.skips.counts.total(), len(examples.texts)
    if skipped > usable or (skipped >= 10 and skipped > 0.2 * (skipped + usable)):
        raise AttnserveError(
            f"{name_of(data)} was read as {examples.description}, but {skipped:,} of its "
            f"{skipped + usable:,} rows cannot be used: {'; '.join(examples.skips.describe())}. "
            "Mend or remove them, or choose other columns with --text-column and --label-column."
        )
    _merge_spellings(examples, known_labels)
    return examples


def _collect(table: Table, columns: Columns) -> Examples:
    assert columns.label is not None
    examples = Examples(
        [],
        [],
        None if columns.group is None else [],
        [table.columns[index] for index in columns.text],
        table.columns[columns.label],
        f"{table.description}; {columns.describe(table)}",
        table.notices,
    )
    spare = _spare_columns(table, columns)
    spilled: list[Row] = []
    marked = table.columns.index("rationales") if "rationales" in table.columns else None
    for row in table.rows():
        if not row.fault and is_empty(row.cells):
            continue
        text, (label, label_fault) = columns.text_of(row.cells), _label(row.cells[columns.label])
        if fault := row.fault or label_fault or ("has no text" if is_blank(text) else None):
            examples.skips.add(fault, table.where(row.place))
            continue
        if marked is not None and row.cells[marked]:
            examples.rationales[len(examples.texts)] = row.cells[marked]
        examples.texts.append(text)
        examples.labels.append(label)
        if examples.groups is not None and columns.group is not None:
            examples.groups.append(cell_text(row.cells[columns.group]).strip())
        if spare and not is_empty([row.cells[index] for index in spare]):
            spilled.append(row)
    if spilled:
        examples.notices.append(
            f"{len(spilled):,} rows spill into columns without a name, first at "
            f"{table.where(spilled[0].place)}. Those cells are not read; to join them to the "
            "text, give --text-column for each."
        )
    return examples


def _spare_columns(table: Table, columns: Columns) -> list[int]:
    """Columns without a name to the right of the text, where a badly quoted text ends up."""
    if not table.named:
        return []
    right = range(max(columns.text) + 1, len(table.columns))
    unused = (index for index in right if index not in (columns.label, columns.group))
    return [index for index in unused if table.columns[index] == str(index + 1)]


def _label(cell: Any) -> tuple[str, str | None]:
    """The label, and what is wrong with it."""
    if isinstance(cell, list) and len(cell) <= 1:
        cell = cell[0] if cell else None
    if isinstance(cell, list | dict):
        return "", "has several labels (not supported: a text has one class)"
    label = cell_text(cell).encode(errors="replace").decode()  # JSON can hold half a character
    if len(label) > _LONGEST_LABEL:
        return "", f"has a label of over {_LONGEST_LABEL} characters"
    return label, None if label.strip() else "has no label"


def _merge_spellings(examples: Examples, known_labels: Iterable[str]) -> None:
    counts = Counter(examples.labels)
    spelling = {fold(label): label for label in known_labels}
    for label, _ in counts.most_common():
        spelling.setdefault(fold(label), label.strip())
    renamed = {label: spelling[fold(label)] for label in counts}
    examples.labels = [renamed[label] for label in examples.labels]
    if changed := [label for label in counts if renamed[label] != label]:
        examples.notices.append(
            "Labels that differ only in case or surrounding spaces are one class: "
            f"{quoted(changed[0])} is read as {quoted(renamed[changed[0]])}"
            + (f", and so on for {listed(changed[1:])}." if changed[1:] else ".")
        )
