"""The labels in a cell, however they are written."""

import re
from collections.abc import Iterable
from contextlib import suppress
from json import loads
from typing import Any

from attnserve._data.profile import fold
from attnserve._data.table import cell_text

# The first are seldom part of a label. The others join labels only if their parts are labels too.
_SEPARATORS, _DOUBTFUL_SEPARATORS = ";|；、，,\n", "#+/& "
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_BRACKETS = ("[]", "()", "{}")


def labels_in(cell: Any, separator: str | None = None, printed: bool = False) -> list[str]:
    """With `printed`, a string may be a list as JSON, Python or NumPy prints it."""
    if isinstance(cell, str) and (printed or cell.startswith('{"')):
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
        parts = (labels_in(label, separator, printed=True) for separator in separators)
        return any(
            len(some) > 1
            and (label[0] in "[{" or (all if by == " " else any)(fold(p) in folded for p in some))
            for by, some in zip(separators, parts, strict=True)
        )

    return list(filter(is_joined, labels))
