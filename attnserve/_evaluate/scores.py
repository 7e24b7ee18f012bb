"""The typed forms of what `train` and `evaluate` find. Shares run from 0 to 1."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Baseline:
    label: str
    accuracy: float
    macro_f1: float
    micro_f1: float | None = None


@dataclass(frozen=True)
class ClassScores:
    label: str
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Threshold:
    threshold: float
    answered: float
    accuracy: float | None


@dataclass(frozen=True)
class Scores:
    rows: int
    accuracy: float
    accuracy_interval: list[float]
    macro_f1: float
    macro_f1_interval: list[float]
    ece: float
    majority: Baseline
    classes: list[ClassScores]
    micro_f1: float | None = field(default=None, kw_only=True)
    micro_f1_interval: list[float] | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_without_unused)


def _without_unused(items: list[tuple[str, Any]]) -> dict[str, Any]:
    optional = ("micro_f1", "micro_f1_interval", "explanations")
    return {name: value for name, value in items if value is not None or name not in optional}


@dataclass(frozen=True)
class Verdict(Scores):
    """How a new model did on rows that it had not learned from.

    Attributes:
        method: Which rows those were: "cross-validation", "held-out rows" or "dev file".
        rows: How many were scored.
        accuracy, macro_f1: Each has a 95% interval, such as `accuracy_interval`: [low, high].
        micro_f1: Only with several labels a text. Accuracy then needs all of a row's to be right.
        ece: The expected calibration error: the mean gap between score and accuracy.
        majority: The `label`, `accuracy` and `macro_f1` of always answering the commonest label.
        classes: Each `label`, with its `rows`, `precision`, `recall` and `f1`.
        thresholds: For a `threshold` on the score: the share `answered`, and the `accuracy` of
            their best label.
        min_score: The threshold that `target_accuracy` stored, if any did reach it.
    """

    method: str
    thresholds: list[Threshold]
    min_score: float | None


@dataclass(frozen=True)
class Teaching:
    """A student's teacher, and how closely the student follows it.

    Attributes:
        name, revision, licence: The teacher's.
        accuracy: The teacher's own verdict, if it was trained for this student.
        agreement: The share of held-out texts to which both give the same label.
        rows: How many such texts were compared.
    """

    name: str
    revision: str
    licence: str | None
    accuracy: float | None
    agreement: float | None
    rows: int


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
