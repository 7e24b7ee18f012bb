"""The columns of a file of rows to label: the pool's own, and ours for each question."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from attnserve._data.columns import ChosenColumns
from attnserve._data.examples import plain_key
from attnserve._data.profile import fold
from attnserve._data.provenance import GROUP, LABELLED_BY, REASON, SUGGESTED
from attnserve._data.table import Table, cell_text, text_in
from attnserve._data.writers import unguarded

LABEL = "label"

Record = dict[str, Any]  # a row's cells, by column


class OurColumns(NamedTuple):
    label: str = LABEL
    suggested: str = SUGGESTED
    reason: str = REASON
    group: str = GROUP
    by: str = LABELLED_BY

    @classmethod
    def of(cls, question: str) -> Self:
        if fold(question) == LABEL:
            return cls()
        return cls(question, *(f"{question}_{name}" for name in cls()[1:]))

    @classmethod
    def among(cls, columns: Iterable[str]) -> list[Self]:
        """Of each question that a file has."""
        names = list(columns)
        each = (cls.of(name) for name in names)
        return [own for own in each if {own.label, own.suggested, own.reason} <= set(names)]


@dataclass(frozen=True)
class Layout:
    """How a pool's row stands in the file."""

    columns: list[str]
    text_columns: list[str]
    adds_text: bool  # whether a column `text` comes first, for one that has no name of its own

    @classmethod
    def of(cls, table: Table, chosen: ChosenColumns, questions: Sequence[str]) -> Self:
        own = table.own_columns
        adds_text = not table.named or max(chosen.text) >= len(own)
        ours = (x for name in questions for x in (*OurColumns.of(name), f"{name}_{LABELLED_BY}"))
        taken = {*map(fold, ours), *["text"] * adds_text}
        columns = []
        for name in own if len(own) > 1 or table.named else []:
            while fold(name) in taken or (name not in own and name in columns):
                name = f"original_{name}"
            columns.append(name)
        if adds_text:
            return cls(["text", *columns], ["text"], True)
        return cls(columns, [columns[index] for index in chosen.text], False)

    def record(self, text: str, cells: list[Any]) -> Record:
        return dict(zip(self.columns, [text] * self.adds_text + cells, strict=False))

    def text_of(self, record: Record) -> str:
        return text_of(record, self.text_columns)


def text_of(record: Record, columns: Sequence[str]) -> str:
    return "\n".join(filter(None, (unguarded(text_in(record.get(name))) for name in columns)))


def key_of(record: Record, columns: Sequence[str]) -> str:
    """Equal for two rows with one text."""
    return plain_key(text_of(record, columns))


def cell_in(record: Record, column: str) -> str:
    return cell_text(record.get(column)).strip()
