"""What a training measured, as the model card keeps it. Shares run from 0 to 1."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Baseline:
    label: str
    accuracy: float
    macro_f1: float
    micro_f1: float | None = None


@dataclass(frozen=True)
class PeerScores:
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
        tfidf: The `accuracy`, `macro_f1` and `micro_f1` of a linear SVM on TF-IDF features, which
            learned from the same labelled rows and was scored on the same ones.
        classes: Each `label`, with its `rows`, `precision`, `recall` and `f1`.
        thresholds: For a `threshold` on the score: the share `answered`, and the `accuracy` of
            their best label.
        min_score: The threshold that `target_accuracy` stored, if any did reach it.
    """

    method: str
    thresholds: list[Threshold]
    min_score: float | None
    tfidf: PeerScores | None

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Older format versions lack the last three."""
        parts: dict[str, Any] = {
            "majority": Baseline(**stored["majority"]),
            "classes": [ClassScores(**row) for row in stored["classes"]],
            "thresholds": [Threshold(**row) for row in stored.get("thresholds", [])],
            "min_score": stored.get("min_score"),
            "tfidf": PeerScores(**stored["tfidf"]) if stored.get("tfidf") else None,
        }
        return cls(**stored | parts)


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
