"""What a training measured, as the model card keeps it. Shares run from 0 to 1."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any, Self

_AGREEMENT = {
    "Accuracy": "Agreement",
    "accuracy": "agreement",
    "Right": "In agreement",
    "right": "in agreement",
    "rightly": "in agreement",
    "wrongly": "in disagreement",
}
_OF_LEVELS = {"mean_error": "Mean error", "kappa": "Weighted kappa"}  # which are no shares
_CLAIMS = re.compile(rf"(?<!-)\b(?:{'|'.join(_AGREEMENT)})\b")


@dataclass(frozen=True)
class Baseline:
    label: str
    accuracy: float
    macro_f1: float
    micro_f1: float | None = None
    mean_error: float | None = None
    kappa: float | None = None


@dataclass(frozen=True)
class PeerScores:
    accuracy: float
    macro_f1: float
    micro_f1: float | None = None
    mean_error: float | None = None
    kappa: float | None = None


@dataclass(frozen=True)
class ClassScores:
    label: str
    rows: int
    precision: float
    recall: float
    f1: float
    # How many of its `rows`. The rest go to a person. None for a label that the model lacks.
    answered_rightly: int | None = None
    answered_wrongly: int | None = None


@dataclass(frozen=True)
class Threshold:
    threshold: float
    answered: float
    accuracy: float | None


@dataclass(frozen=True)
class Abstentions:
    """What becomes of labelled rows when a model is served.

    With several labels a text, an answer is right only if all of its labels are.

    Attributes:
        answered_rightly, answered_wrongly, given_to_a_person: Shares of all `rows`, which sum to 1.
        unfamiliar, unsure: How many rows it abstained on, for each reason.
        answered, accuracy, accuracy_interval: The share that it answered, and how many of those
            rightly, with a 95% interval.
        in_scope_accuracy: That of the best label, answered or not, in the rows of its own classes.
        off_topic_rows: How many rows have a label that it lacks, such as its abstain label.
        off_topic_abstained, on_topic_abstained: The share of those that it abstained on, and of
            the others.
        auroc: How well familiarity parts the two.
        min_score: The score under which it abstained.
        target_accuracy, target_met: Its stored target, and whether `accuracy` reached it.
        best_label_accuracy: Only with several labels a text, where a target is about this and not
            `accuracy`: how many answers' best label is right, or are rightly none. It has an
            interval too.
    """

    rows: int
    answered_rightly: float
    answered_wrongly: float
    given_to_a_person: float
    unfamiliar: int
    unsure: int
    answered: float
    accuracy: float | None
    accuracy_interval: list[float] | None
    in_scope_accuracy: float | None
    off_topic_rows: int
    off_topic_abstained: float | None
    on_topic_abstained: float | None
    auroc: float | None
    min_score: float | None
    target_accuracy: float | None
    target_met: bool | None
    best_label_accuracy: float | None = None
    best_label_accuracy_interval: list[float] | None = None

    @property
    def caught(self) -> int:
        """How many off-topic rows went to a person."""
        return round(self.off_topic_rows * (self.off_topic_abstained or 0))

    @property
    def handled(self) -> float:
        """The share of the rows that are answered rightly, or are off-topic and caught."""
        return self.answered_rightly + self.caught / self.rows

    @property
    def target_is_clearly_missed(self) -> bool:
        interval = self.best_label_accuracy_interval or self.accuracy_interval
        return bool(self.target_accuracy and interval and interval[1] < self.target_accuracy)

    def target_in_words(self) -> str | None:
        if self.target_accuracy is None:
            return None
        several = self.best_label_accuracy is not None
        wish = "have their best label right" if several else "be right"
        target = f"Its target, that {100 * self.target_accuracy:g}% of its answers {wish},"
        if self.accuracy is None:
            return f"{target} cannot be checked, since it answers none of these texts."
        finding = "holds" if self.target_met else "is missed"
        finding += ", though that may be chance" * (
            not self.target_met and not self.target_is_clearly_missed
        )
        share = self.best_label_accuracy if several else self.accuracy
        return f"{target} {finding}: {share:.1%} {'do' if several else 'are'}."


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
    mean_error: float | None = field(default=None, kw_only=True)
    mean_error_interval: list[float] | None = field(default=None, kw_only=True)
    kappa: float | None = field(default=None, kw_only=True)
    kappa_interval: list[float] | None = field(default=None, kw_only=True)
    model_labelled_rows: int = field(default=0, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_without_unused)

    def worded(self, text: str) -> str:
        """Our own sentence or heading about these figures, which on a model's labels claim less."""
        if not self.model_labelled_rows:
            return text
        return _CLAIMS.sub(lambda found: _AGREEMENT[found[0]], text)

    def figure_names(self) -> dict[str, str]:
        """Its headline figures, and what to call them."""
        if self.micro_f1 is None:
            names = {"accuracy": self.worded("Accuracy"), "macro_f1": "Macro F1"}
            return names if self.mean_error is None else _OF_LEVELS | names
        name = "All labels agree" if self.model_labelled_rows else "All labels right"
        return {"micro_f1": "Micro F1", "macro_f1": "Macro F1", "accuracy": name}

    @staticmethod
    def shown(figure: str, value: float | None) -> str:
        return "-" if value is None else format(value, "z.2f" if figure in _OF_LEVELS else ".1%")

    def agreement_in_words(self) -> str:
        return (
            f"{self.model_labelled_rows:,} of these rows are model-labelled, so each figure here "
            "is agreement with that model. Accuracy needs a person's labels."
        )


def _without_unused(items: list[tuple[str, Any]]) -> dict[str, Any]:
    optional = ("micro_f1", *_OF_LEVELS, "best_label", "explanations", "question")
    return {name: x for name, x in items if x is not None or not name.startswith(optional)}


@dataclass(frozen=True)
class Verdict(Scores):
    """How a new model did on rows that it had not learned from.

    Attributes:
        method: Which rows those were: "cross-validation", "held-out rows", "dev file", or after
            `calibrate`, "calibration rows".
        rows: How many were scored.
        accuracy, macro_f1: Each has a 95% interval, such as `accuracy_interval`: [low, high].
        micro_f1: Only with several labels a text. Accuracy then needs all of a row's to be right.
        mean_error, kappa: Only of ordered levels: the mean distance from the right one, and
            Cohen's kappa with quadratic weights, which is 0 at chance and 1 at best.
        ece: The expected calibration error: the mean gap between score and accuracy.
        majority: The `label`, `accuracy` and `macro_f1` of always answering the commonest label.
        tfidf: The `accuracy`, `macro_f1` and `micro_f1` of a linear SVM on TF-IDF features, which
            learned from the same labelled rows and was scored on the same ones.
        classes: Each `label`, with its `rows`, `precision`, `recall` and `f1`, and how many of
            those rows are `answered_rightly` and `answered_wrongly`.
        abstentions: What would have become of these rows in service, as in an `Evaluation`.
        thresholds: For a `threshold` on the score: the share `answered`, which leaves out
            unfamiliar texts too, and their `accuracy`.
        min_score: The threshold that `target_accuracy` stored. A less familiar text needs more.
        lone_rows: How many rows were the only ones of their class. They stand for the classes that
            the data lacks, and so count as mistakes in `accuracy`.
        model_labelled_rows: How many of the rows have a model's label. If any do, the figures are
            agreement with that model, and not accuracy.
        accuracy_without_label: If many texts hold their own label, the in-scope accuracy once it
            is taken out of them.
    """

    method: str
    thresholds: list[Threshold]
    min_score: float | None
    abstentions: Abstentions | None
    tfidf: PeerScores | None = None
    lone_rows: int = 0
    accuracy_without_label: float | None = None

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        served = stored["abstentions"]
        parts: dict[str, Any] = {
            "majority": Baseline(**stored["majority"]),
            "classes": [ClassScores(**row) for row in stored["classes"]],
            "thresholds": [Threshold(**row) for row in stored["thresholds"]],
            "abstentions": Abstentions(**served) if served else None,
            "tfidf": PeerScores(**stored["tfidf"]) if stored.get("tfidf") else None,
        }
        return cls(**stored | parts)


@dataclass(frozen=True)
class Teaching:
    """A student's teacher, and how closely the student follows it.

    Attributes:
        name, revision, licence: The teacher's.
        accuracy: The teacher's own held-out accuracy, if it was trained for this student.
        agreement: The share of held-out texts to which both give the same label.
        rows: How many such texts were compared.
        model_labelled: Whether `accuracy` is only agreement with a model's labels.
    """

    name: str
    revision: str
    licence: str | None
    accuracy: float | None
    agreement: float | None
    rows: int
    model_labelled: bool = False
