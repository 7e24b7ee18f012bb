"""Reading and writing a file of rows to label, with its owner's headings, columns and types."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from attnserve._data.formats import open_table
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold
from attnserve._data.table import is_empty
from attnserve._data.writers import STRINGS, Verbatim, open_writer, output_format
from attnserve._errors import AttnserveError, listed
from attnserve._inbox.answer_columns import AnswerColumns
from attnserve._inbox.layout import Layout, OurColumns, Record


class SheetFile:
    def __init__(self, path: Path, layout: Layout, questions: Sequence[AnswerColumns]) -> None:
        self.path, self._layout, self._questions = path, layout, questions
        self._needed = [name for own in questions for name in own.names[:-1]]
        self.others: list[OurColumns] = []  # of the file's other questions
        self.is_new_question = False  # whether the file has only those
        self._types: dict[str, Any] = {}
        self.reset_headings()

    def reset_headings(self) -> None:
        self.headings = {name: name for name in (*self._layout.columns, *self._needed)}  # as typed

    def version(self) -> tuple[int, ...] | None:
        """None if it is missing or empty."""
        found = self.path.stat() if self.path.exists() else None
        if not found or not found.st_size:
            return None
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino

    def read(self) -> list[Record]:
        with open_table(self.path, ReadOptions(header=True, labelled=False)) as table:
            known = {*self._layout.columns, *(x for own in self._questions for x in own.names)}
            respelled = {fold(name): name for name in known.difference(table.columns)}
            columns = [respelled.pop(fold(name), name) for name in table.own_columns]
            self._check(columns)
            rows = [row for row in table.rows() if not is_empty(row.cells)]
        faults = [f"{table.where(row.place)} {row.fault}" for row in rows if row.fault]
        for fault in ["there are rows above its header"] * table.has_title + faults:
            raise AttnserveError(f"{self.path} cannot be written as it is: {fault}. Mend that.")
        self.headings = dict(zip(columns, table.headings or columns, strict=True))
        self.headings |= {name: name for name in self._needed if name not in columns}
        self._types = table.arrow_types
        records = [dict(zip(columns, row.cells, strict=False)) for row in rows]
        # The pool's cells are strangers' text, and stay guarded against running as formulas.
        for record, name in product(records, set(columns) - set(self._layout.columns)):
            record[name] = Verbatim(cell) if isinstance(cell := record[name], str) else cell
        return records

    def _check(self, columns: list[str]) -> None:
        found, ours = OurColumns.among(columns), [own.names for own in self._questions]
        self.others = [names for names in found if names not in ours]
        self.is_new_question = self.others == found
        needed = [*self._layout.text_columns, *(() if found else ours[0][:3])]
        if found and self.is_new_question and not self._questions[0].asked.flag:
            raise AttnserveError(
                f"{self.path} is for {listed([x.label for x in found])}. Give --question that "
                "name, or a new one."
            )
        if not set(needed) <= set(columns):
            raise AttnserveError(
                f"{self.path} exists, and is no file of rows to label for these texts: it would "
                f"need the columns {listed(needed)}. Choose another --output. To use its labels, "
                "give it to --labelled."
            )

    def write(self, records: list[Record]) -> None:
        columns = list(dict.fromkeys([*self.headings, *(x for r in records for x in r)]))
        types = {name: self._types.get(name, "string") for name in columns}
        rows = [[record.get(name) for name in columns] for record in records]
        kind = output_format(self.path)
        for own in self._questions:
            types |= {name: "string" for name in own.names if name in types}
            for name in own.names[:2] if kind == "parquet" and own.multi_label else ():
                types[name], at = STRINGS, columns.index(name)  # a column has one type there
                for row, record in zip(rows, records, strict=True):
                    row[at] = own.cell(own.labels(record, name))
        headings = [self.headings.get(name, name) for name in columns] if kind == "csv" else columns
        with open_writer(self.path, headings, types) as write:
            if rows:
                write(rows)
