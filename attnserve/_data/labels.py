"""The labels in a cell, however they are written."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from json import loads
from typing import Any

from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold, is_yes
from attnserve._data.provenance import Provenance
from attnserve._data.table import Table, cell_text, is_empty
from attnserve._data.writers import unguarded

# The first are seldom part of a label. The others join labels only if their parts are labels too.
_SEPARATORS, _DOUBTFUL_SEPARATORS = ";|；、，,\n", "#+/& "
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_JSON_LIST = re.compile(r'\s*\[(?:".*")?\]\s*', re.DOTALL)
_BRACKETS = ("[]", "()", "{}")


class LabelReader:
    """For one table. With `flags`, each column is named for a label, and says if a row has it."""

    def __init__(
        self, table: Table, at: list[int], flags: bool, options: ReadOptions, known: Sequence[str]
    ) -> None:
        self._at, self._several, self._known = at, options.multi_label, known
        self.separator, self.provenance = options.label_separator, Provenance(table.columns)

        def column() -> Iterator[Any]:
            return (row.cells[at[0]] for row in table.rows() if len(at) == 1 and not row.fault)

        # The labels of columns such as "cats.billing" and "cats.refund" are what follows the dot.
        names = [table.columns[index] for index in at]
        shared = names[0].rfind(".") + 1 if len({x.rpartition(".")[0] for x in names}) == 1 else 0
        self._flags = [name[shared:] for name in names] if flags else []
        self._indicators = _are_indicators(column())
        # In a file of ours, and under --question, an empty cell is one that nobody has filled in.
        self._blank_is_none = table.blank_means_none and not self.provenance.written
        self._blank_is_none &= not (options.question and options.question.flag)
        if self._several and len(at) == 1 and not self.separator:
            self.separator = separator_of((x for x in column() if isinstance(x, str)), known)
            # Nor can a blank be trusted among classes of which no text has two.
            found = {tuple(self._labels([cell])) for cell in column()} - {()}
            self._blank_is_none &= bool(known) or len(found) < 2 or max(map(len, found)) > 1

    def read(self, row: list[Any]) -> tuple[list[str] | None, str]:
        """A row's labels, or None if nobody has given it any; and the model that gave them."""
        cells, model = [row[at] for at in self._at], ""
        if self.provenance.written:
            cells, model = self.provenance.cells_that_count(self._at, row)
        labels = list(dict.fromkeys(map(unguarded, self._labels(cells))))
        is_said = labels or (self._several and (self._blank_is_none or not is_empty(cells)))
        return labels if is_said else None, model

    def _labels(self, cells: list[Any]) -> list[str]:
        if self._flags or self._indicators:
            said = cells if self._flags else labels_in(cells[0], printed=True)
            pairs = zip(self._flags or map(str, count()), said, strict=False)
            return [name for name, cell in pairs if is_yes(cell_text(cell))]
        by_column = [
            [cell] if cell in self._known else labels_in(cell, self.separator, self._several)
            for cell in cells
        ]
        if not self._several:  # a later column corrects an earlier one
            by_column = list(filter(None, by_column))[-1:]
        return list(chain(*by_column))


def labels_in(cell: Any, separator: str | None = None, printed: bool = False) -> list[str]:
    """With `printed`, a string may be a list as JSON, Python or NumPy prints it."""
    if isinstance(cell, str) and (printed or is_list(cell) or cell.startswith('{"')):
        cell = _parsed(cell)
    if isinstance(cell, dict):
        if all(isinstance(value, int | float | None) for value in cell.values()):
            return [str(key) for key, value in cell.items() if (value or 0) >= 0.5]
        cell = cell.get("choices", [cell])  # as Label Studio writes several
    if isinstance(cell, list):
        names = list(map(cell_text, cell))
    else:
        names = cell_text(cell).split(separator) if separator else [cell_text(cell)]
        names = [name.strip() for name in names] if separator else names
    # JSON can hold half a character.
    return [name.encode(errors="replace").decode() for name in names if name.strip()]


def is_list(cell: Any) -> bool:
    """Or one that was written into a CSV as JSON."""
    return isinstance(cell, list) or (isinstance(cell, str) and bool(_JSON_LIST.fullmatch(cell)))


def _are_indicators(cells: Iterable[Any]) -> bool:
    """Whether all are lists such as [0, 1, 0], with a place for each class."""
    sizes = set()
    for values in filter(None, (labels_in(cell, printed=True) for cell in cells)):
        sizes.add(len(values))
        if not {"0", "1"}.issuperset(values) or len(sizes) > 1:
            return False
    return max(sizes, default=0) > 1


def _parsed(text: str) -> Any:
    plain = text.strip()
    if plain[:1] + plain[-1:] not in _BRACKETS:
        return text
    with suppress(ValueError, RecursionError):
        return loads(plain)
    if quoted := _QUOTED.findall(plain):
        return [re.sub(r"\\(['\"\\])", r"\1", single or double) for single, double in quoted]
    inner = plain[1:-1]
    by_spaces = inner.replace(" ", "").isdigit()
    return [part.strip() for part in inner.split(None if by_spaces else ",")]


def separator_of(cells: Iterable[str], known: Iterable[str] = ()) -> str | None:
    """What most likely stands between the labels in these cells."""
    whole = set(map(fold, known))
    values = {fold(cell) for cell in cells if isinstance(_parsed(cell), str)} - whole
    alone = values | whole

    def joins(separator: str) -> int:
        parts = ([p.strip() for p in v.split(separator)] for v in values if separator in v)
        sure = separator in _SEPARATORS
        return sum(sure or (all(some) and alone.issuperset(some)) for some in parts)

    best = max(_SEPARATORS + _DOUBTFUL_SEPARATORS, key=joins)
    return best if joins(best) else None


def joined_labels(labels: list[str]) -> list[str]:
    """Such as "billing, refund", where a part is a label by itself; or a printed list."""
    folded, separators = set(map(fold, labels)), _SEPARATORS + _DOUBTFUL_SEPARATORS

    def is_joined(label: str) -> bool:
        parts = {by: [fold(part) in folded for part in labels_in(label, by)] for by in separators}
        return len(labels_in(label, printed=True)) > 1 or any(
            len(some) > 1 and (all if by == " " else any)(some) for by, some in parts.items()
        )

    return list(filter(is_joined, labels))
