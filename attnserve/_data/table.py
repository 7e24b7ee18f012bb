"""What every format is read into."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

from attnserve._errors import AttnserveError
from attnserve._runtime.card import Card
from attnserve._system.arguments import check_choice, wrong_argument

Column = str | int  # a name, or a number from 1
Columns = Column | Sequence[Column]


@dataclass(frozen=True)
class ReadOptions:
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    group_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    multi_label: bool = False
    label_separator: str | None = None
    labelled: bool = True
    class_list: bool = False  # whether a single column may be the names of the classes
    # The columns that a model was trained on. They win over guesses, and lose to the above.
    usual_text_columns: tuple[str, ...] = ()
    usual_label_columns: tuple[str, ...] = ()

    def preferring_columns_of(self, card: Card) -> Self:
        first = [card.training["label_column"]] if card.training["label_column"] else []
        return replace(
            self,
            usual_text_columns=tuple(card.training["text_columns"]),
            usual_label_columns=tuple(card.training.get("label_columns", first)),
            multi_label=self.multi_label or card.multi_label,
        )


def read_options(
    text_column: Columns | None = None,
    label_column: Columns | None = None,
    group_column: Column | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    multi_label: bool = False,
    label_separator: str | None = None,
) -> ReadOptions:
    """From the reading flags, or the keywords of the same names."""
    check_choice("header", header, True, False, None)
    check_choice("multi_label", multi_label, True, False)
    if separator in ("", '"', "\n", "\r"):
        raise AttnserveError("--separator cannot be empty, a quote or a line end.")
    if label_separator == "":
        raise AttnserveError("--label-separator cannot be empty.")
    return ReadOptions(
        _names("text_column", text_column),
        _names("label_column", label_column),
        _name("group_column", group_column),
        _name("encoding", encoding),
        _separator("separator", separator),
        header,
        _name("sheet", sheet),
        multi_label,
        _separator("label_separator", label_separator),
    )


def _names(argument: str, value: object) -> tuple[str, ...]:
    columns = value if isinstance(value, list | tuple) else [value]
    return tuple(filter(None, (_name(argument, column) for column in columns)))


def _separator(argument: str, value: object) -> str | None:
    name = _name(argument, value)
    return name and {"tab": "\t", r"\t": "\t", "space": " "}.get(name, name)


def _name(argument: str, value: object) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | Integral | None):
        raise wrong_argument(argument, "a string", value)
    return None if value is None else str(value)


class Row(NamedTuple):
    place: int | str  # a line or row number from 1, or a file's name
    cells: list[Any]
    fault: str | None = None  # why it cannot be used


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
    nested: int = 0  # how many of the last columns are only fields inside the others

    def where(self, place: int | str) -> str:
        return where(self.unit, place)


def where(unit: str, place: int | str) -> str:
    return f"{unit} {place:,}" if isinstance(place, int) else place


def cell_text(cell: Any) -> str:
    """A cell as the person who typed it saw it: the number 1 is "1", never "1.0"."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:  # NaN is how pandas writes a gap
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return str(cell)


def is_empty(cells: list[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)
