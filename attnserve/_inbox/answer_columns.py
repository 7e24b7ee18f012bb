"""One question's cells in a file of rows to label."""

from collections.abc import Sequence
from dataclasses import replace

from attnserve._data.asked import Asked
from attnserve._data.labels import is_list, labels_in, separator_of
from attnserve._data.profile import fold_label
from attnserve._data.writers import unguarded
from attnserve._inbox.layout import OurColumns, Record, cell_in

# None is no answer. With several labels a text, an empty one says that none applies.
Labels = tuple[str, ...] | None


class AnswerColumns:
    def __init__(self, asked: Asked) -> None:
        self.asked, self.names = asked, OurColumns.of(asked.name)
        self.answer_names = self.names.label, self.names.by
        self._separator: str | None = None

    @property
    def multi_label(self) -> bool:
        return self.asked.kind == "multi"

    def adapt_to(self, records: list[Record]) -> None:
        """A file with lists of labels has several labels a text, whatever the flags say."""
        cells = [record.get(name) for record in records for name in self.names[:2]]
        if any(map(is_list, cells)):
            self.asked = replace(self.asked, kind="multi", levels=(), parent=None)
        typed = (cell for cell in cells if isinstance(cell, str))
        self._separator = separator_of(typed) if self.multi_label else None

    def cell(self, labels: Sequence[str] | None) -> str | list[str] | None:
        if labels is not None and self.multi_label:
            return list(labels)
        return labels[0] if labels else None

    def choice(self, suggested: Sequence[str], reason: str, group: int | None) -> Record:
        """The cells of a row that was chosen."""
        cells = self.cell(suggested or None), reason, group
        return dict(zip(self.names[1:], cells, strict=False))

    def labels(self, record: Record, column: str | None = None) -> Labels:
        """By default, the answer's."""
        if not cell_in(record, column := column or self.names.label):
            return None
        names = labels_in(record[column], self._separator, self.multi_label)
        return tuple(unguarded(name).strip() for name in names)

    def is_answered(self, record: Record) -> bool:
        return bool(cell_in(record, self.names.label))

    def by(self, record: Record) -> str:
        return cell_in(record, self.names.by)

    def state(self, record: Record) -> tuple[list[str] | None, str]:
        """Equal for two rows with the same answer."""
        labels = self.labels(record)
        return None if labels is None else sorted(map(fold_label, labels)), self.by(record)
