"""The typed forms of what `evaluate` finds. Shares run from 0 to 1."""

from dataclasses import dataclass
from typing import Any

from attnserve._errors import counted
from attnserve._runtime.verdict import Abstentions, Scores, Threshold
from attnserve._system.commands import NextStep

# A token speaks for or against a label if leaving it out moves the score by more than this.
SIGNIFICANT_EFFECT = 0.05


@dataclass(frozen=True)
class Confusion:
    label: str | None  # None is no label; with several a text, it counts any row of the other.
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
class SignAgreement:
    tokens: int
    share: float | None  # None if there is no such token

    def __str__(self) -> str:
        return "no such token" if self.share is None else f"{self.share:.0%} of {self.tokens:,}"


@dataclass(frozen=True)
class Faithfulness:
    texts: int
    texts_with_rationales: int
    methods: dict[str, dict[str, float]]
    for_shown_positive: SignAgreement
    against_shown_negative: SignAgreement
    attention_concentration: float

    def findings(self) -> list[tuple[str, str]]:
        """What `methods` cannot show, since a ranking has no sign and no scale."""
        moves = f"the score by over {100 * SIGNIFICANT_EFFECT:.0f} points"
        return [
            (f"Tokens whose removal lowers {moves}, shown as for", str(self.for_shown_positive)),
            (
                f"Tokens whose removal raises {moves}, shown as against",
                str(self.against_shown_negative),
            ),
            (
                "A text's largest attention over its mean, the median (1 is even)",
                f"{self.attention_concentration:.1f}",
            ),
        ]

    def headings(self) -> dict[str, str]:
        """Of the figures in `methods`."""
        marked = {"auprc": f"AUPRC ({counted(self.texts_with_rationales, 'marked text')})"}
        return {
            "comprehensiveness": "Comprehensiveness (high is good)",
            "sufficiency": "Sufficiency (low is good)",
        } | (marked if self.texts_with_rationales else {})


@dataclass(frozen=True)
class Evaluation(Scores):
    """How a model did on labelled texts.

    It has the figures of a `Verdict`, from `rows` to `classes`, and the attributes below. In those
    figures, an off-topic row, whose label the model lacks, is right if the model abstains on it,
    and otherwise a mistake.

    Attributes:
        model, version: The model's name, and the hash of its file.
        summary: The findings in a few plain sentences.
        next_step: The one thing to do next: its `reason`, and its `command`.
        confused: The commonest wrong answers: how many `rows` of a `label` were `predicted` as
            another.
        calibration: For scores from `low` to `high`: their `rows`, mean `score` and `accuracy`.
        thresholds: For a `threshold` on the score: the share `answered`, which leaves out
            unfamiliar texts too, and their `accuracy`.
        abstentions: What a server would do with the rows: the shares `answered_rightly`,
            `answered_wrongly` and `given_to_a_person`, and the rest of an `Abstentions`.
        unknown_labels: The number of rows of each label that the model lacks.
        warnings: What was skipped or guessed at, and whether the model learned from these rows.
        explanations: If asked for: the `texts` and `texts_with_rationales` that were measured, and
            in `methods`, the comprehensiveness and sufficiency of each way to rank tokens.
            `for_shown_positive` and `against_shown_negative` each have the `tokens` that occlusion
            puts on that side, and the `share` of them whose contribution agrees.
            `attention_concentration` is the median of a text's largest attention over its mean.
        question, questions: Only for a model of several questions: the one that these figures are
            about, which is the first that was judged; and an `Evaluation` of each, by its name.
    """

    model: str
    version: str
    summary: list[str]
    next_step: NextStep
    confused: list[Confusion]
    calibration: list[CalibrationBin]
    thresholds: list[Threshold]
    abstentions: Abstentions
    unknown_labels: dict[str, int]
    warnings: list[str]
    explanations: Faithfulness | None = None
    question: str | None = None
    questions: "dict[str, Evaluation] | None" = None

    def to_dict(self) -> dict[str, Any]:
        """What `attnserve evaluate --json` prints."""
        content: dict[str, Any] = {"model": self.model, "version": self.version} | super().to_dict()
        content["calibration"] = [
            {"from": row.pop("low"), "to": row.pop("high"), **row} for row in content["calibration"]
        ]
        del content["warnings"]
        if self.questions:
            content["questions"] = {name: own.to_dict() for name, own in self.questions.items()}
        return content
