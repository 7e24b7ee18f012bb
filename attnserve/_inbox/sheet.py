"""The file of rows to label, which its owner may edit and several questions may share."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from attnserve._data.asked import Asked
from attnserve._data.examples import plain_key
from attnserve._data.formats import open_table
from attnserve._data.labels import is_list, labels_in, separator_of
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold, fold_label
from attnserve._data.provenance import PERSON, is_a_model
from attnserve._data.table import cell_text, is_empty
from attnserve._data.writers import STRINGS, Verbatim, open_writer, output_format, unguarded
from attnserve._errors import AttnserveError, counted, listed
from attnserve._inbox.journal import Entry, Journal
from attnserve._inbox.layout import LABEL, Layout, OurColumns, Record, text_of
from attnserve._system.reporter import Reporter


class Sheet:
    """An output file, which its owner may edit or save over at any time.

    Each answer goes to a journal first. The file is read again whenever it has changed, and only
    the cells of an answer are ever written anew.
    """

    def __init__(self, path: Path, layout: Layout, asked: Asked, reporter: Reporter) -> None:
        self.path, self.layout, self._reporter = path, layout, reporter
        self._journal = Journal(path)
        earlier = (Asked.parse(entry.get("question", LABEL)) for entry in self._journal.entries)
        self._asked = {fold(own.name): own for own in earlier}
        if asked.kind == "single" and fold(asked.name) in self._asked:  # its kind is given once
            asked = replace(self._asked[fold(asked.name)], flag=asked.flag)
        self.asked = self._asked[fold(asked.name)] = asked
        self.multi_label, self.ours = asked.kind == "multi", OurColumns.of(asked.name)
        self._answer = self.ours.label, self.ours.by
        self._others: list[OurColumns] = []  # of the file's other questions
        self.is_new_question = False  # whether the file has only those
        self.records: list[Record] = []
        self._headings = {name: name for name in (*layout.columns, *self.ours[:-1])}  # as typed
        self._types: dict[str, Any] = {}
        self._separator: str | None = None
        self._seen: object = None
        self._is_behind = False  # whether `records` have a change that the file lacks
        if any("record" in entry for entry in self._journal.entries) and not path.exists():
            kept = self._journal.set_aside()
            reporter.warn(f"{path} is gone, so this starts anew. Its answers are kept in {kept}.")
        self.multi_label |= any(
            is_list(entry["record"].get(self.ours.label)) for entry in self._answers()
        )
        self._refresh()
        if self.multi_label:
            self.asked = self._asked[fold(asked.name)] = replace(asked, kind="multi")

    def cell(self, labels: Sequence[str]) -> str | list[str] | None:
        return None if not labels else list(labels) if self.multi_label else labels[0]

    def choice(self, suggested: Sequence[str], reason: str, group: int | None) -> Record:
        """The cells of a row that was chosen."""
        return dict(zip(self.ours[1:], (self.cell(suggested), reason, group), strict=False))

    def labels(self, record: Record) -> tuple[str, ...]:
        names = labels_in(record.get(self.ours.label), self._separator, self.multi_label)
        return tuple(unguarded(name).strip() for name in names)

    def said(self, record: Record, column: str) -> str:
        return cell_text(record.get(column)).strip()

    def reason(self, record: Record) -> str:
        """Why it was chosen, for this question or else for another."""
        reasons = (self.said(record, own.reason) for own in (self.ours, *self._others))
        return next(filter(None, reasons), "")

    def questions(self) -> list[Asked]:
        """This one and any other that has answers, in the order of their columns."""
        answered = (x for x in self._others if any(self.said(r, x.label) for r in self.records))
        names = {fold(own.label) for own in (self.ours, *answered)}
        found = (name for name in self._headings if fold(name) in names)
        return [self._asked.get(fold(name), Asked(name)) for name in found]

    def is_as_written(self) -> bool:
        """Whether it is missing, empty, or just as `replace` left it."""
        content = self.path.read_bytes() if self.path.exists() else b""
        return not content or any(
            x.get("sha256") == _digest(content) for x in self._journal.entries[-1:]
        )

    def replace(self, records: list[Record]) -> None:
        """Only this question's rows and cells give way."""
        kept = [
            {name: cell for name, cell in record.items() if name not in self.ours[1:]}
            for record in self.records
            if self._is_anothers(record)
        ]
        by_text = {_key(record, self.layout.text_columns): record for record in kept}
        for record in records:
            if known := by_text.get(_key(record, self.layout.text_columns)):
                known |= {name: record[name] for name in self.ours if name in record}
            else:
                kept.append(record)
        if not self._others:
            self._headings = {name: name for name in (*self.layout.columns, *self.ours[:-1])}
        self.records = kept
        self._write()
        self._note({"sha256": _digest(self.path.read_bytes())})

    def answer(self, record: Record, labels: Sequence[str], by: str) -> Entry | None:
        """Of the row with this text, or else a new one. Returns what `undo` takes.

        Neither a model nor a skip overrules what a person has typed into the file meanwhile.
        """
        self._refresh()
        found = self._matching(record, self.layout.text_columns)
        if found and self.said(found[0], self.ours.label):
            by_model = is_a_model(self.said(found[0], self.ours.by))
            if not labels or (is_a_model(by) and not by_model):
                return None
        before = {name: found[0].get(name) for name in self._answer} if found else None
        filled = (
            {x: cell for x, cell in found[0].items() if x not in self.ours or cell} if found else {}
        )
        record = {x: record[x] for x in record if not found or x in self.ours} | filled
        record |= {self.ours.label: self.cell(labels), self.ours.by: by}
        return self._commit({"text": self.layout.text_columns, "record": record, "before": before})

    def undo(self, entry: Entry) -> None:
        self._refresh()
        record, before = entry["record"], entry["before"]
        now = {name: record[name] for name in self._answer}
        self._commit(entry | {"record": record | (before or {}), "before": now, "gone": not before})

    def sync(self) -> None:
        """Put back any answer that the file has lost."""
        self._refresh()
        if self._is_behind:
            self._write()

    def _commit(self, entry: Entry) -> Entry:
        self._note(entry)
        self._apply(entry, self._matching(entry["record"], entry["text"]))
        try:
            self._write()
        except OSError as error:
            raise AttnserveError(
                f"{self.path} cannot be written ({error.strerror}). If a spreadsheet has it open, "
                "close it there. Every answer is kept, and is written with the next one.",
                "file_error",
            ) from error
        return entry

    def _answers(self) -> list[Entry]:
        answers = (entry for entry in self._journal.entries if "record" in entry)
        own = fold(self.asked.name)
        return [x for x in answers if fold(Asked.parse(x.get("question", LABEL)).name) == own]

    def _note(self, *entries: Entry) -> None:
        self._journal.add(*(entry | {"question": str(self.asked)} for entry in entries))

    def _is_anothers(self, record: Record) -> bool:
        return any(self.said(record, name) for own in self._others for name in own)

    def _matching(self, record: Record, columns: list[str]) -> list[Record]:
        key = _key(record, columns)
        return [other for other in self.records if _key(other, columns) == key]

    def _apply(self, entry: Entry, found: list[Record]) -> None:
        self._is_behind = True
        if entry.get("gone"):
            gone = [record for record in found if not self._is_anothers(record)]
            self.records = [x for x in self.records if not any(x is other for other in gone)]
        elif not found:
            self.records.append(dict(entry["record"]))
        for record in found:
            given = {} if entry.get("gone") else entry["record"]
            record |= {name: given.get(name) for name in self._answer}
            record |= {
                x: given[x] for x in self.ours[1:] if x in given and not self.said(record, x)
            }

    def _state(self, record: Record) -> tuple[object, str]:
        return sorted(map(fold_label, self.labels(record))), self.said(record, self.ours.by)

    def _refresh(self) -> None:
        """Read it if it has changed."""
        if (version := self._version()) == self._seen:
            return
        if version and version[0]:
            self._read()
        else:
            self._is_behind = bool(self.records)
        if lost := self._reconcile():
            self._reporter.warn(
                f"{self.path} had lost {counted(lost, 'answer')}, as when an older copy is saved "
                f"over it. Each is put back. To withdraw an answer, empty its "
                f"`{self.ours.label}` cell."
            )
        self._seen = version

    def _reconcile(self) -> int:
        """Put back what a stale copy lacks, and note what a person changed. Counts the former."""
        histories: dict[tuple[Any, ...], list[Entry]] = {}
        for entry in self._answers():
            columns = tuple(entry["text"])
            histories.setdefault((columns, _key(entry["record"], columns)), []).append(entry)
        rows: dict[tuple[Any, ...], list[Record]] = {}
        for columns, record in product({columns for columns, _ in histories}, self.records):
            rows.setdefault((columns, _key(record, columns)), []).append(record)
        known = {id(record) for key in histories for record in rows.get(key, ())}
        new = [x for x in self.records if self.said(x, self.ours.by) and id(x) not in known]
        noted: list[Entry] = [{"text": self.layout.text_columns, "record": x} for x in new]
        lost = 0
        for key, history in histories.items():
            last, found = history[-1], rows.get(key, [])
            if (
                found
                and not last.get("gone")
                and self._state(found[0]) == self._state(last["record"])
            ):
                continue
            earlier = (self._state(entry["before"] or {}) for entry in history if "before" in entry)
            if found and self._state(found[0]) not in earlier:
                noted.append({"text": last["text"], "record": self._by_a_person(found[0], last)})
            elif not found and (last.get("gone") or not self.said(last["record"], self.ours.label)):
                continue
            elif not found and (edited := [x for x in new if self._is_alike(x, last["record"])]):
                new.remove(edited[0])  # a stale copy has no new row, so its text was edited
                noted.append(last | {"gone": True, "before": last["record"]})
            else:
                self._apply(last, found)
                lost += not last.get("gone")
        if noted:
            self._note(*noted)
        return lost

    def _is_alike(self, one: Record, other: Record) -> bool:
        """But for an edit of its text. Without another cell to know it by, half its words stay."""
        beside = set(self.layout.columns) - set(self.layout.text_columns)
        new, old = (set(self.layout.text_of(record).split()) for record in (one, other))
        is_same = all(
            self.said(one, x) == self.said(other, x)
            for x in (*beside, self.ours.suggested, self.ours.reason)
        )
        return is_same and (bool(beside) or 2 * len(new & old) >= len(old))

    def _by_a_person(self, record: Record, last: Entry) -> Record:
        """A correction may have left the model's name beside it."""
        if self.labels(record) not in ((), self.labels(last["record"])):
            self._is_behind |= self.said(record, self.ours.by) != PERSON
            record[self.ours.by] = PERSON
        return record

    def _read(self) -> None:
        with open_table(self.path, ReadOptions(header=True, labelled=False)) as table:
            known = {*self.layout.columns, *self.ours[:-1], self.ours.by}
            respelled = {fold(name): name for name in known.difference(table.columns)}
            own = [respelled.pop(fold(name), name) for name in table.own_columns]
            self._others = [x for x in OurColumns.among(own) if x != self.ours]
            self.is_new_question = self.ours not in OurColumns.among(own)
            needed = [*self.layout.text_columns, *(() if self._others else self.ours[:3])]
            if self._others and self.is_new_question and not self.asked.flag:
                raise AttnserveError(
                    f"{self.path} is for {listed([x.label for x in self._others])}. Give "
                    "--question that name, or a new one."
                )
            if not set(needed) <= set(own):
                raise AttnserveError(
                    f"{self.path} is there, and is no file of rows to label from this pool: it "
                    f"needs the columns {listed(needed)}. Choose another --output. To use its "
                    "labels, give it to --labelled."
                )
            rows = [row for row in table.rows() if not is_empty(row.cells)]
        faults = [f"{table.where(row.place)} {row.fault}" for row in rows if row.fault]
        for fault in ["there are rows above its header"] * table.has_title + faults:
            raise AttnserveError(f"{self.path} cannot be written as it is: {fault}. Mend that.")
        self._headings = dict(zip(own, table.headings or own, strict=True))
        self._headings |= {name: name for name in self.ours[:-1] if name not in own}
        self._types = table.arrow_types
        self.records = [dict(zip(own, row.cells, strict=False)) for row in rows]
        # The pool's cells are strangers' text, and stay guarded against running as formulas.
        for record, name in product(self.records, set(own) - set(self.layout.columns)):
            record[name] = Verbatim(cell) if isinstance(cell := record[name], str) else cell
        cells = [
            record.get(name)
            for record in self.records
            for name in (self.ours.label, self.ours.suggested)
        ]
        self.multi_label |= any(map(is_list, cells))
        typed = (x for x in cells if isinstance(x, str))
        self._separator = separator_of(typed) if self.multi_label else None

    def _write(self) -> None:
        records = self.records
        columns = list(dict.fromkeys([*self._headings, *(x for r in records for x in r)]))
        types = {name: self._types.get(name, "string") for name in columns}
        rows = [[record.get(name) for name in columns] for record in records]
        for name in (self.ours.label, self.ours.suggested, self.ours.by, self.ours.group):
            types |= {name: "string"} if name in types else {}
        if output_format(self.path) == "parquet" and self.multi_label:  # whose column has one type
            for name, row in product((self.ours.label, self.ours.suggested), rows):
                cell, types[name] = row[at := columns.index(name)], STRINGS
                row[at] = labels_in(cell, self._separator, True) if cell_text(cell) else None
        is_csv = output_format(self.path) == "csv"
        headings = [self._headings.get(name, name) for name in columns] if is_csv else columns
        with open_writer(self.path, headings, types) as write:
            if rows:
                write(rows)
        self._seen, self._is_behind = self._version(), False

    def _version(self) -> tuple[int, ...] | None:
        found = self.path.stat() if self.path.exists() else None
        return found and (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def _key(record: Record, columns: Sequence[str]) -> str:
    return plain_key(text_of(record, columns))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
