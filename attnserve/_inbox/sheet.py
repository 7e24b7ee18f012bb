"""The file of rows to label: the pool's own columns, and ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from attnserve._data.columns import ChosenColumns
from attnserve._data.formats import open_table
from attnserve._data.labels import labels_in, separator_of
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold
from attnserve._data.provenance import GROUP, LABELLED_BY, REASON, SUGGESTED, Provenance
from attnserve._data.table import Table, cell_text, is_empty
from attnserve._data.writers import STRINGS, unguarded, write_table
from attnserve._errors import AttnserveError, listed

LABEL = "label"
OUR_COLUMNS = (LABEL, SUGGESTED, REASON, GROUP)

Record = dict[str, Any]  # a row's cells, by column


@dataclass(frozen=True)
class Layout:
    """How a pool's row stands in the file."""

    columns: list[str]
    text_columns: list[str]
    adds_text: bool  # whether a column `text` comes first, for one that has no name of its own

    @classmethod
    def of(cls, table: Table, chosen: ChosenColumns) -> Self:
        own = table.columns[: len(table.columns) - table.nested]
        adds_text = not table.named or max(chosen.text) >= len(own)
        taken = {*OUR_COLUMNS, LABELLED_BY, *["text"] * adds_text}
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
        cells = [record.get(name) for name in self.text_columns]
        cells = [unguarded(cell) if isinstance(cell, str) else cell for cell in cells]
        return ChosenColumns(list(range(len(cells))), [], None).text_of(cells)


class Sheet:
    """An output file. It is read if it is there, so that no label in it is ever lost."""

    def __init__(self, path: Path, layout: Layout, multi_label: bool) -> None:
        self.path, self.layout, self._multi_label = path, layout, multi_label
        self.columns: list[str] = [*layout.columns, *OUR_COLUMNS]
        self.records: list[Record] = []
        self._seen = self._version()
        if self._seen and self._seen[0]:
            self._read()

    def _read(self) -> None:
        with open_table(self.path, ReadOptions(header=True, labelled=False)) as table:
            own = table.columns[: len(table.columns) - table.nested]
            needed = [*self.layout.text_columns, LABEL]
            if not Provenance.of(own).is_suggested or not set(needed) <= set(own):
                raise AttnserveError(
                    f"{self.path} is there, and is no file of rows to label from this pool: it "
                    f"needs the columns {listed([*needed, SUGGESTED, REASON])}. Choose another "
                    "--output. To use its labels, give it to --labelled."
                )
            self.columns = list(dict.fromkeys([*own, *self.columns]))
            for row in table.rows():
                if row.fault:
                    raise AttnserveError(f"{self.path}: {table.where(row.place)} {row.fault}.")
                if not is_empty(row.cells):
                    self.records.append(dict(zip(own, row.cells, strict=False)))
        typed = (x for record in self.records if isinstance(x := record[LABEL], str))
        separator = separator_of(typed) if self._multi_label else None
        for record in self.records:
            for column in (LABEL, SUGGESTED):
                names = labels_in(record[column], separator, self._multi_label)
                record[column] = self.cell([unguarded(name).strip() for name in names])

    def cell(self, labels: Sequence[str]) -> str | list[str] | None:
        return None if not labels else list(labels) if self._multi_label else labels[0]

    def labels(self, record: Record) -> tuple[str, ...]:
        cell = record.get(LABEL) or []
        return (cell,) if isinstance(cell, str) else tuple(cell)

    def said(self, record: Record, column: str) -> str:
        return cell_text(record.get(column)).strip()

    def save(self, records: list[Record]) -> None:
        """Whole or not at all. They become `records` only once they are on disk."""
        if self._version() != self._seen:
            raise AttnserveError(
                f"{self.path} was changed by another program. Start the command again to read it."
            )
        columns = list(dict.fromkeys([*self.columns, *(name for r in records for name in r)]))
        types = dict.fromkeys(columns, "string")
        types |= dict.fromkeys((LABEL, SUGGESTED), STRINGS if self._multi_label else "string")
        write_table(self.path, types, [[record.get(x) for x in columns] for record in records])
        self.records, self._seen = records, self._version()

    def _version(self) -> tuple[int, int] | None:
        found = self.path.stat() if self.path.exists() else None
        return found and (found.st_size, found.st_mtime_ns)
