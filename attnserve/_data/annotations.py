"""What the exports of annotation tools mean by their columns."""

from typing import Any

from attnserve._data.labels import labels_in
from attnserve._data.profile import fold
from attnserve._data.table import Row

# Where the annotator's answer is, beside any label that was imported or that a model suggested:
# in Label Studio, in its older releases, and in Prodigy.
ANSWER_COLUMNS = ("annotations.result.value.choices", "completions.result.value.choices", "accept")

NOT_ACCEPTED = "was rejected, ignored or not yet seen by its annotator"
# A column, its value in a row that counts, and its other values.
_VERDICTS = (
    ("answer", "accept", ("reject", "ignore")),
    ("annotations.was_cancelled", "false", ("true",)),
)


def verdict_columns(names: list[str], sample: list[Row]) -> dict[int, str]:
    """Those that say whether a row counts, with the value that they then have."""
    found = {}
    for name, counts, others in _VERDICTS:
        if name in names:
            index = names.index(name)
            values = [value for row in sample for value in _values(row.cells[index])]
            if sum(value in (counts, *others) for value in values) > len(values) / 2:
                found[index] = counts
    return found


def _values(cell: Any) -> list[str]:
    return list(map(fold, labels_in(cell)))


def is_accepted(cells: list[Any], verdicts: dict[int, str]) -> bool:
    return all(value in _values(cells[index]) for index, value in verdicts.items())
