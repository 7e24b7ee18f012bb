"""The columns that attnserve writes: who gave a row its label, and why the row was chosen."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from attnserve._data.profile import fold, is_yes
from attnserve._data.table import cell_text

SUGGESTED, REASON, GROUP, LABELLED_BY = "suggested_label", "reason", "group", "labelled_by"
QUESTION = "in_question"  # which one a listed row is about
RANDOM, VARIED, UNSURE, NEW = "random", "varied", "unsure", "new"
MIN_RANDOM_ROWS = 10  # fewer give no figure of accuracy
OTHER = "other"  # the label of a text that is not ours, unless an abstain label is given
PERSON, MODEL = "person", "model:"  # the second is followed by the model's name
# A record of traffic begins with these. The last says if an LLM got the text by chance alone.
RECORDED, SAMPLED = ("time", "id", "model", "version", "text"), "sampled"

# By a name that only we would write, those that are ours where they stand beside it.
_BESIDE = {
    "predicted_(?:labels?|score)": (
        r"predicted_value|abstain|familiarity|evidence|(?:rank|similar)_\d+_\w+"
    ),
    SUGGESTED: f"{REASON}|{GROUP}|score|evidence|{QUESTION}",
    "(?:old|new)_score": f"(?:old|new)_label|change|{QUESTION}",
    LABELLED_BY: LABELLED_BY,
}
_REASON = re.compile(f"(?!skip_)(.*_)?{REASON}")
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
        if self.written:  # `skip_reason` has no question's name before it
            self.written |= {
                at for at, x in enumerate(names) if re.fullmatch(r"skip_reason(_\d+)?", x)
            }
        self._sampled: int | None = None
        if from_a_record := is_a_record(names):
            ours = [record_column(x, names) for x in (*RECORDED[:-1], SAMPLED)]
            self.written |= {names.index(x) for x in ours if x in names}
            self._sampled = names.index(ours[-1]) if ours[-1] in names else None
        self.predictions = {at for at in self.written if _PREDICTION.fullmatch(names[at])}
        self._places = {names[at]: at for at in self.written}
        self._reasons = [name for name in self._places if _REASON.fullmatch(name)]
        lists = {"score", "change"} if not self._reasons else set()
        self._is_listed = not self._places.keys().isdisjoint({QUESTION, *lists})
        # A file of rows to label has its own reasons, even if its texts came from a record.
        is_record = from_a_record and not self._reasons
        self._llm_marks = [x for x in self._places if x.endswith(LABELLED_BY) and is_record]

    def _cell(self, name: str, cells: list[Any]) -> str:
        return cell_text(cells[self._places[name]]).strip() if name in self._places else ""

    def was_chosen(self, cells: list[Any]) -> bool:
        """For its text, by `audit` or `compare`, or for an LLM, and so no sample of the traffic."""
        if any(self._cell(name, cells) for name in self._llm_marks) and not self.was_sampled(cells):
            return True
        reasons = (fold(self._cell(name, cells)) for name in self._reasons)
        return self._is_listed or any(reason in (VARIED, UNSURE, NEW) for reason in reasons)

    def was_sampled(self, cells: list[Any]) -> bool:
        """By `serve --llm-sample`."""
        at = self._sampled if self._llm_marks else None
        return at is not None and is_yes(cell_text(cells[at]))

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
        by = own if (own := f"{name}_{LABELLED_BY}") in self._places else by  # a question's
        return said if is_a_model(said := self._cell(by, cells)) else ""


def record_column(name: str, columns: Iterable[str]) -> str:
    """One of `RECORDED`, or `SAMPLED`. It has a prefix if a question has taken its name."""
    return prefixed if (prefixed := f"recorded_{name}") in columns else name


def is_a_record(columns: Sequence[str]) -> bool:
    has_own = all(
        record_column(x, columns) in columns for x in ("time", "model", "version", "text")
    )
    return has_own and any(name.endswith("predicted_label") for name in columns)


def is_a_prediction(labelled_by: str) -> bool:
    """Whether the label came from a column of our own answers."""
    return _PREDICTION.fullmatch(labelled_by) is not None


def is_a_model(labelled_by: str) -> bool:
    return fold(labelled_by).startswith(MODEL)
