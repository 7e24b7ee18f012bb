"""From a network's outputs to scores, labels and abstention. Logits are [..., classes]."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._runtime.familiarity import UNFAMILIAR_UNDER, Familiarity, Floats

Labels = NDArray[np.int64]  # indices into a model's labels
Flags = NDArray[np.bool_]
Abstention = Literal["unfamiliar", "unsure"]


def without_none(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if value is not None}


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True).astype(np.float64)
    result: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def best_label(logits: Floats) -> Labels:
    best: Labels = logits.argmax(-1)
    return best


def best_labels(logits: Floats, count: int) -> Labels:
    """[..., count], best first. The first is `best_label`."""
    return (-logits).argsort(-1, "stable")[..., :count]


@dataclass(frozen=True)
class Decision:
    label_thresholds: Floats | None = None  # [classes] if a text can have several labels
    min_score: float | None = None
    familiarity: Familiarity | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            np.array(stored["label_thresholds"]) if "label_thresholds" in stored else None,
            stored.get("min_score"),
            Familiarity(**stored["familiarity"]) if "familiarity" in stored else None,
        )

    def to_json(self) -> dict[str, Any]:
        thresholds = None if self.label_thresholds is None else self.label_thresholds.tolist()
        return without_none(asdict(self) | {"label_thresholds": thresholds})

    @property
    def multi_label(self) -> bool:
        return self.label_thresholds is not None

    def log_scores(self, logits: Floats) -> Floats:
        if not self.multi_label:
            return log_softmax(logits)
        log_sigmoid: Floats = -np.logaddexp(0, -logits.astype(np.float64))
        return log_sigmoid

    def ranked(self, logits: Floats, count: int = 1) -> tuple[Labels, Floats]:
        """The `best_labels`, and their scores."""
        labels = best_labels(logits, count)
        return labels, np.exp(np.take_along_axis(self.log_scores(logits), labels, -1))

    def chosen(self, logits: Floats) -> Flags:
        """[..., classes]: the labels over their thresholds, or else the best one."""
        if self.label_thresholds is None:
            return np.equal(best_label(logits)[..., None], np.arange(logits.shape[-1]))
        return np.greater(np.exp(self.log_scores(logits)), self.label_thresholds)

    def abstentions(
        self, logits: Floats, familiarity: list[float | None], min_score: float | None = None
    ) -> list[Abstention | None]:
        """For each text. `min_score` overrules the stored one."""
        least = self.min_score if min_score is None else min_score
        sure = [True] * len(logits)
        if least:
            sure = (np.exp(self.log_scores(logits).max(-1)) >= least).tolist()
        return [
            "unfamiliar" if share is not None and share < UNFAMILIAR_UNDER else
            None if is_sure else "unsure"
            for share, is_sure in zip(familiarity, sure, strict=True)
        ]  # fmt: skip
