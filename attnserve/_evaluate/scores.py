"""The typed forms of what `evaluate` finds. Shares run from 0 to 1."""

from dataclasses import dataclass
from typing import Any

from attnserve._runtime.verdict import Scores, Threshold


@dataclass(frozen=True)
class Confusion:
    label: str | None  # None only with several labels a text: nothing was missed
    predicted: str | None
    rows: int


@dataclass(frozen=True)
class CalibrationBin:
    low: float
    high: float
    rows: int
    score: float
    accuracy: float


@dataclass(frozen=True)
class Abstentions:
    min_score: float | None
    unfamiliar: int
    unsure: int
    answered: float
    accuracy: float | None
    off_topic_rows: int
    off_topic_abstained: float | None
    on_topic_abstained: float | None
    auroc: float | None


@dataclass(frozen=True)
class Faithfulness:
    texts: int
    texts_with_rationales: int
    methods: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation(Scores):
    """How a model did on labelled texts.

    It has a `Verdict`'s figures, from `rows` to `classes`, and these.

    Attributes:
        model, version: The model's name, and the hash of its file.
        confused: The commonest mistakes: how many `rows` of a `label` were `predicted` as another.
        calibration: For scores from `low` to `high`: their `rows`, mean `score` and `accuracy`.
        thresholds: For a `threshold` on the score: the share `answered`, and its `accuracy`.
        abstentions: How many rows were `unfamiliar` or `unsure`, the share `answered` and its
            `accuracy`. Rows whose labels the model lacks are `off_topic_rows`: it abstained on the
            share `off_topic_abstained` of them, and `on_topic_abstained` of the others. `auroc`
            is how well familiarity parts the two.
        unknown_labels: The number of rows of each label that the model lacks.
        warnings: What was skipped or guessed at, and whether the model learned from these rows.
        explanations: If asked for: the `texts` and `texts_with_rationales` that were measured, and
            in `methods`, the comprehensiveness and sufficiency of each way to rank tokens.
    """

    model: str
    version: str
    confused: list[Confusion]
    calibration: list[CalibrationBin]
    thresholds: list[Threshold]
    abstentions: Abstentions
    unknown_labels: dict[str, int]
    warnings: list[str]
    explanations: Faithfulness | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `attnserve evaluate --json` prints."""
        content: dict[str, Any] = {"model": self.model, "version": self.version} | super().to_dict()
        content["calibration"] = [
            {"from": row.pop("low"), "to": row.pop("high"), **row} for row in content["calibration"]
        ]
        del content["warnings"]
        return content
