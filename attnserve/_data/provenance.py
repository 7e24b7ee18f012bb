"""The columns that attnserve writes: who gave a row its label, and why the row was chosen."""

import re
from collections.abc import Sequence
from typing import Any

from attnserve._data.profile import fold
from attnserve._data.table import cell_text

SUGGESTED, REASON, GROUP, LABELLED_BY = "suggested_label", "reason", "group", "labelled_by"
RANDOM, VARIED, UNSURE, NEW = "random", "varied", "unsure", "new"
MIN_RANDOM_ROWS = 10  # fewer give no figure of accuracy
OTHER = "other"  # the label of a text that is not ours, unless an abstain label is given
PERSON, MODEL = "person", "model:"  # the second is followed by the model's name

# By a name that only we would write, those that are ours where they stand beside it.
_BESIDE = {
    "predicted_(?:labels?|score)": r"abstain|familiarity|evidence|skip_reason|rank_\d+_\w+",
    SUGGESTED: f"{REASON}|{GROUP}|score|evidence",
    "(?:old|new)_score": "(?:old|new)_label|change",
    LABELLED_BY: LABELLED_BY,
}
_PREDICTION = re.compile(r"(.*?)(?:predicted|suggested|rank_\d+|old|new)_labels?(_\d+)?")


class Provenance:
    """Of a table. A name may have a prefix, or a number after it, which keeps it from another's."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._names = names = [fold(name).replace(" ", "_") for name in columns]
        self.written: set[int] = set()
        for own, beside in _BESIDE.items():
            found = filter(None, (re.fullmatch(rf"(.*_|){own}(_\d+|)", name) for name in names))
            for before, after in {match.groups() for match in found}:
                pattern = f"{re.escape(before)}(?:{own}|{beside}){after}"
                self.written |= {at for at, name in enumerate(names) if re.fullmatch(pattern, name)}
        self.predictions = {at for at in self.written if _PREDICTION.fullmatch(names[at])}
        self._places = {names[at]: at for at in self.written}
        self._is_listed = REASON not in self._places and bool({"score", "change"} & {*self._places})

    def _cell(self, name: str, cells: list[Any]) -> str:
        return cell_text(cells[self._places[name]]).strip() if name in self._places else ""

    def was_chosen(self, cells: list[Any]) -> bool:
        """For its text, or by `audit` or `compare`, and so no sample of the traffic."""
        return self._is_listed or fold(self._cell(REASON, cells)) in (VARIED, UNSURE, NEW)

    def cells_that_count(self, columns: list[int], row: list[Any]) -> tuple[list[Any], str]:
        """Of these columns of labels: a person's, or else a model's last, with that model."""
        said = [at for at in columns if cell_text(row[at]).strip() and not self._abstained(at, row)]
        said = [at for at in said if not self._model_behind(at, row)] or said[-1:]
        model = self._model_behind(said[-1], row) if said else ""
        return [row[at] if at in said else None for at in columns], model

    def _abstained(self, column: int, cells: list[Any]) -> bool:
        found = column in self.predictions and _PREDICTION.fullmatch(self._names[column])
        return bool(found and self._cell(f"{found[1]}abstain{found[2] or ''}", cells))

    def _model_behind(self, column: int, cells: list[Any]) -> str:
        """Of this column's label, as `labelled_by` would say it. Empty for a person's."""
        if column in self.predictions:
            return MODEL + self._names[column]
        # `labelled_by` speaks of `label`, or if that was renamed, of whatever is read.
        name = self._names[column]
        by = f"{name}led_by" if name.endswith("label") or "label" in self._names else LABELLED_BY
        return said if is_a_model(said := self._cell(by, cells)) else ""


def is_a_prediction(labelled_by: str) -> bool:
    """Whether the label came from a column of our own answers."""
    return _PREDICTION.fullmatch(labelled_by) is not None


def is_a_model(labelled_by: str) -> bool:
    return fold(labelled_by).startswith(MODEL)
