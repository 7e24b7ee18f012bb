"""The columns by which `suggest` and `label` say why a row was chosen, and who labelled it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from attnserve._data.profile import fold
from attnserve._data.table import cell_text

SUGGESTED, REASON, GROUP, LABELLED_BY = "suggested_label", "reason", "group", "labelled_by"
RANDOM, VARIED, UNSURE, NEW = "random", "varied", "unsure", "new"
MIN_RANDOM_ROWS = 10  # fewer give no figure of accuracy
OTHER = "other"  # the label of a text that is not ours, unless an abstain label is given
PERSON, MODEL = "person", "model:"  # the second is followed by the model's name


class Provenance(NamedTuple):
    """Where a table has those columns."""

    columns: dict[str, int]

    @classmethod
    def of(cls, names: Sequence[str]) -> "Provenance":
        # Any file may have a "reason" or a "group". They are ours only beside a suggestion.
        ours = (SUGGESTED, REASON, GROUP) if {SUGGESTED, REASON} <= set(names) else ()
        return cls({name: names.index(name) for name in (*ours, LABELLED_BY) if name in names})

    @property
    def is_suggested(self) -> bool:
        return REASON in self.columns

    def cell(self, name: str, cells: list[Any]) -> str:
        return cell_text(cells[self.columns[name]]).strip() if name in self.columns else ""

    def was_chosen(self, cells: list[Any]) -> bool:
        """For its text, and so no sample of the traffic."""
        return fold(self.cell(REASON, cells)) in (VARIED, UNSURE, NEW)

    def by_model(self, cells: list[Any]) -> bool:
        return is_a_model(self.cell(LABELLED_BY, cells))


def is_a_model(labelled_by: str) -> bool:
    return fold(labelled_by).startswith(MODEL)
