"""The file of rows to label, which its owner may edit and several questions may share."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from attnserve._data.asked import Asked
from attnserve._data.profile import fold
from attnserve._data.writers import unguarded
from attnserve._errors import AttnserveError, counted
from attnserve._inbox.answer_columns import AnswerColumns, Labels
from attnserve._inbox.journal import Entry, Journal
from attnserve._inbox.layout import Layout, OurColumns, Record, cell_in, key_of
from attnserve._inbox.reconciling import differences
from attnserve._inbox.sheet_file import SheetFile
from attnserve._system.reporter import Reporter


class Change(NamedTuple):
    """Of one question's answer, in the row with the `record`'s text, or else in a new row."""

    columns: AnswerColumns
    record: Record
    labels: Labels
    by: str


Written = list[tuple[AnswerColumns, Entry]]  # changes, as the journal has them


class Sheet:
    """An output file, which its owner may edit or save over at any time.

    Each answer goes to a journal first. The file is read again whenever it has changed, and only
    the cells of an answer are ever written anew.
    """

    def __init__(
        self, journal: Journal, layout: Layout, questions: Sequence[Asked], reporter: Reporter
    ) -> None:
        self.journal, self.layout, self._reporter = journal, layout, reporter
        self.path: Path = journal.sheet
        stored = journal.questions()  # whose kinds need be given only once
        self.columns = [
            AnswerColumns(replace(stored.get(fold(x.name), x), flag=x.flag))
            if x.kind == "single"
            else AnswerColumns(x)
            for x in questions
        ]
        self.file = SheetFile(self.path, layout, self.columns)
        self.records: list[Record] = []
        self.readings = 0  # how often the file was found changed
        self.fault: str | None = None  # why the file lacks a change that the journal has
        self.by_text: dict[str, list[Record]] = {}
        self._seen: object = ()  # no version, and not that of a missing file either
        self._is_behind = False
        self.refresh()

    def rows_like(self, record: Record) -> list[Record]:
        """Those with its text."""
        return self.by_text.get(key_of(record, self.layout.text_columns), [])

    def reason(self, record: Record) -> str:
        """Why it was chosen, for any question."""
        return next(filter(None, (cell_in(record, own.reason) for own in self._every())), "")

    def questions(self) -> list[Asked]:
        """Those that are asked now and any others that have answers, in their columns' order."""
        answered = (x for x in self.file.others if any(cell_in(r, x.label) for r in self.records))
        stored = self.journal.questions()
        found = {fold(x.label): stored.get(fold(x.label), Asked(x.label)) for x in answered}
        found |= {fold(own.names.label): own.asked for own in self.columns}
        return [found[fold(name)] for name in self.file.headings if fold(name) in found]

    def is_as_written(self) -> bool:
        """Whether it is missing, empty, or just as `replace` left it."""
        content = self.path.read_bytes() if self.path.exists() else b""
        last = [entry for entry in self.journal.entries if "renamed" not in entry][-1:]
        return not content or any(x.get("sha256") == _digest(content) for x in last)

    def replace(self, records: list[Record]) -> None:
        """Of a sheet of one question, whose rows and cells alone give way."""
        [own] = self.columns
        self.records = [
            {name: cell for name, cell in record.items() if name not in own.names[1:]}
            for record in self.records
            if _has_any(record, self.file.others)
        ]
        self._index()
        for record in records:
            self._row_for(record).update({x: record[x] for x in own.names if x in record})
        if not self.file.others:
            self.file.reset_headings()
        self._write()
        self.journal.add([(own.asked, {"sha256": _digest(self.path.read_bytes())})])

    def answer(self, changes: Iterable[Change]) -> Written:
        """Returns what `undo` takes."""
        self.refresh()
        written: Written = []
        for columns, record, labels, by in changes:
            names, before = columns.names, None
            if found := self.rows_like(record):
                before = {name: found[0].get(name) for name in columns.answer_names}
                filled = {x: cell for x, cell in found[0].items() if x not in names or cell}
                record = {x: record[x] for x in record if x in names} | filled
            record = record | {names.label: columns.cell(labels), names.by: by}
            entry = {"text": self.layout.text_columns, "record": record, "before": before}
            written.append((columns, entry))
        self._commit(written)
        return written

    def still_holds(self, columns: AnswerColumns, entry: Entry) -> bool:
        found = self.rows_like(entry["record"])
        return bool(found) and columns.state(found[0]) == columns.state(entry["record"])

    def undo(self, written: Written) -> None:
        """But for any answer that has been changed since."""
        self.refresh()
        undone: Written = []
        for columns, entry in written:
            if self.still_holds(columns, entry):
                record, before = entry["record"], entry["before"]
                now = {name: record[name] for name in columns.answer_names}
                back = {"record": record | (before or {}), "before": now, "gone": not before}
                undone.append((columns, entry | back))
        self._commit(undone)

    def sync(self) -> None:
        """Put back any answer that the file has lost."""
        self.refresh()
        self._catch_up()
        if self.fault:
            raise AttnserveError(self.fault, "file_error")

    def refresh(self) -> None:
        """Read it if it has changed."""
        if (version := self.file.version()) == self._seen:
            return
        if version:
            self.records = self.file.read()
        else:
            self._is_behind = bool(self.records)
        for columns in self.columns:
            columns.adapt_to(self.records)
        lost = sum(map(self._reconcile, self.columns))
        if lost:
            self._reporter.warn(
                f"{self.path} had lost {counted(lost, 'answer')}, as when an older copy is saved "
                "over it. Each is put back. To withdraw an answer, empty its "
                f"`{self.columns[0].names.label}` cell."
            )
        self._seen, self.readings = version, self.readings + 1

    def _reconcile(self, columns: AnswerColumns) -> int:
        """Put back what a stale copy lacks, and note what a person changed. Counts the former."""
        entries = [entry for entry in self.journal.about(columns.asked) if "record" in entry]
        authors = list(map(columns.by, self.records))
        edited, lost = differences(self.records, entries, columns, self.layout)
        self._is_behind |= authors != list(map(columns.by, self.records))
        self.journal.add([(columns.asked, entry) for entry in edited])
        self._index()
        for entry, found in lost:
            self._apply(columns, entry, found)
        return sum(not entry.get("gone") for entry, _ in lost)

    def _commit(self, written: Written) -> None:
        self.journal.add([(columns.asked, entry) for columns, entry in written])
        for columns, entry in written:
            self._apply(columns, entry, self.rows_like(entry["record"]))
        self._catch_up()

    def _apply(self, columns: AnswerColumns, entry: Entry, found: list[Record]) -> None:
        self._is_behind, given = True, entry["record"]
        if entry.get("gone"):
            for record in found:
                record |= dict.fromkeys(columns.answer_names)
            if gone := {id(x) for x in found if self._is_bare(x, given)}:
                self.records = [record for record in self.records if id(record) not in gone]
                self._index()
            return
        for record in found or [self._row_for(given)]:
            record |= {name: given.get(name) for name in columns.answer_names}
            record |= {
                x: given[x] for x in columns.names[1:] if x in given and not cell_in(record, x)
            }

    def _is_bare(self, record: Record, as_added: Record) -> bool:
        """Whether it has no answer, and nothing that a person has typed."""
        choices = {name for own in self.columns for name in own.names[1:-1]}
        cells = ((name, unguarded(cell_in(record, name))) for name in record.keys() - choices)
        return all(
            not cell or (name in self.layout.columns and cell == unguarded(cell_in(as_added, name)))
            for name, cell in cells
        )

    def _row_for(self, record: Record) -> Record:
        """A new one, unless one has its text."""
        found = self.by_text.setdefault(key_of(record, self.layout.text_columns), [])
        if not found:
            found.append(dict(record))
            self.records += found
        return found[0]

    def _index(self) -> None:
        self.by_text = {}
        for record in self.records:
            self.by_text.setdefault(key_of(record, self.layout.text_columns), []).append(record)

    def _every(self) -> list[OurColumns]:
        return [*(own.names for own in self.columns), *self.file.others]

    def _catch_up(self) -> None:
        try:
            if self._is_behind:
                self._write()
        except OSError as error:
            self.fault = (
                f"{self.path} cannot be written ({error.strerror}). If a spreadsheet has it open, "
                "close it there. Every answer is kept beside it, and is written with the next one."
            )

    def _write(self) -> None:
        self.file.write(self.records)
        self._seen, self._is_behind, self.fault = self.file.version(), False, None


def _has_any(record: Record, questions: list[OurColumns]) -> bool:
    return any(cell_in(record, name) for own in questions for name in own)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
