"""What every format is read into."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any, NamedTuple

SAMPLE_ROWS = 2000


class Row(NamedTuple):
    place: int | str  # a line or row number from 1, or a file's name
    cells: list[Any]
    fault: str | None = None  # why it cannot be used


@dataclass(frozen=True)
class Unusable:
    """In place of a label, whose row is then skipped."""

    reason: str


@dataclass
class Table:
    description: str
    columns: list[str]
    # Each call starts again from the top. Every row has one cell for each column.
    rows: Callable[[], Iterator[Row]]
    named: bool = True  # false where the file has no header, and columns are just numbered
    unit: str = "line"
    size: int | None = None  # about the last row's place, for a progress bar
    notices: list[str] = field(default_factory=list)
    arrow_types: dict[str, Any] = field(default_factory=dict)  # kept from Parquet to Parquet
    hidden_merges: bool = False  # whether an empty cell may be part of a merged one above it
    headings: list[str] = field(default_factory=list)  # as typed: perhaps blank, or twice the same
    has_title: bool = False  # whether rows above the header were left out
    has_objects: bool = False  # in any row, where the format tells
    nested: int = 0  # how many of the last columns are only made from the others
    # The columns to choose among, where the format or the tool tells.
    text_among: list[int] = field(default_factory=list)
    labels_among: list[int] = field(default_factory=list)
    blank_means_none: bool = True  # with several labels a text; or else, that nobody has seen it
    is_record: bool = False  # of a server's traffic, whose columns are ours and not a model's own

    def where(self, place: int | str) -> str:
        return where(self.unit, place)

    @property
    def own_columns(self) -> list[str]:
        return self.columns[: len(self.columns) - self.nested]

    def fields_of(self, name: str) -> list[int]:
        return [at for at, column in enumerate(self.columns) if column.startswith(f"{name}.")]


def where(unit: str, place: int | str) -> str:
    return f"{unit} {place:,}" if isinstance(place, int) else place


def cell_text(cell: Any) -> str:
    """A cell as the person who typed it saw it: the number 1 is "1", never "1.0"."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Unusable | None) or cell != cell:  # NaN is how pandas writes a gap
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return str(cell)


def text_in(cell: Any) -> str:
    """A list may hold a text's lines, or its runs of one style, which keep their own spaces."""
    if not isinstance(cell, list):
        return cell_text(cell)
    parts: list[Any] = [item.get("text") if isinstance(item, dict) else item for item in cell]
    if not parts or not all(isinstance(part, str) for part in parts):
        return cell_text(cell)
    joints = [left[-1:] + right[:1] for left, right in pairwise(parts)]
    are_runs = parts != cell and any(" " in joint for joint in joints)
    gaps = ["" if are_runs or " " in x or x[1:] in (*",.;:!?",) else "\n" for x in joints]
    return "".join(map(str.__add__, parts, [*gaps, ""]))


def has_fields(cell: Any) -> bool:
    """Whether it is an object, or a list with some; also as JSON in a string."""
    if isinstance(cell, str):
        return cell.startswith(('{"', '[{"')) and cell.endswith(("}", "}]"))
    return any(isinstance(item, dict) for item in (cell if isinstance(cell, list) else [cell]))


def is_empty(cells: list[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)


def first_filled(rows: Iterator[Row]) -> list[Row]:
    """A sample to judge a file by, which needs no reading to its end."""
    return list(islice((row for row in rows if not is_empty(row.cells)), SAMPLE_ROWS))
