"""What a model or an LLM said of a text, where a record of traffic or a routed file tells."""

from collections.abc import Sequence
from typing import NamedTuple

from attnserve._data.asked import Asked
from attnserve._data.labels import labels_in
from attnserve._data.provenance import LABELLED_BY, MODEL, is_a_model
from attnserve._data.writers import unguarded
from attnserve._inbox.layout import LABEL, Record, cell_in

_PREDICTED = "predicted_label"


class Proposal(NamedTuple):
    labels: tuple[str, ...]
    llm: str | None = None  # its name, unless the user's own model answered
    abstained: bool = False


def questions_answered_in(columns: Sequence[str]) -> list[Asked]:
    found = []
    for start in (x.removesuffix(_PREDICTED) for x in columns if x.endswith(_PREDICTED)):
        if f"{start}predicted_score" in columns and f"{start}abstain" in columns:
            kind = "multi" if f"{start}{_PREDICTED}s" in columns else "single"
            found.append(Asked(start[:-1] or LABEL, kind, flag=start[:-1] or None))
    return found


def proposal_in(cells: Record, question: str | None) -> Proposal | None:
    """`question` is None for the one of a model that has no others."""
    start, column = (f"{question}_", question) if question else ("", LABEL)
    if start + _PREDICTED not in cells:
        return None
    if is_a_model(by := cell_in(cells, start + LABELLED_BY)) and cell_in(cells, column):
        return Proposal(_labels(cells[column]), by[len(MODEL) :])
    for column in (f"{start}{_PREDICTED}s", start + _PREDICTED):
        if cell_in(cells, column):
            return Proposal(_labels(cells[column]), None, bool(cell_in(cells, f"{start}abstain")))
    return None


def _labels(cell: object) -> tuple[str, ...]:
    return tuple(map(unguarded, labels_in(cell)))
