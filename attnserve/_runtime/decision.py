"""From a network's outputs to scores, labels and abstention. Logits are [..., classes]."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._runtime.familiarity import UNFAMILIAR_UNDER, Familiarity, Floats

Labels = NDArray[np.int64]  # indices into a model's labels
Flags = NDArray[np.bool_]
Abstention = Literal["unfamiliar", "unsure"]

NO_LABEL = -1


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


def log_odds(shares: Any) -> Any:
    bounded = np.clip(shares, 1e-300, 1 - 1e-12)
    return np.log(bounded / (1 - bounded))


@dataclass(frozen=True)
class Decision:
    label_thresholds: Floats | None = None  # [classes] if a text can have several labels
    familiarity: Familiarity | None = None
    abstain_label: str | None = None
    # To reach the target, a text is answered only if these add up to log_odds(min_score):
    # log_odds(sureness) + familiarity_weight * log(familiarity) + answer_offsets[answer].
    target_accuracy: float | None = None
    min_score: float | None = None
    familiarity_weight: float = 0.0
    answer_offsets: list[float] | None = None  # 0 or less, for each label and then for `NO_LABEL`
    # What `calibrate` adds to the graph's own calibration: logits / temperature + shift.
    temperature: float = 1.0
    shift: float = 0.0
    # From before the first `calibrate`. It chooses what is read, so that no label ever changes.
    as_trained: "Decision | None" = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        readers: Any = {"label_thresholds": np.array, "familiarity": Familiarity.from_json}
        readers["as_trained"] = cls.from_json
        return cls(**stored | {key: readers[key](stored[key]) for key in readers if key in stored})

    def to_json(self) -> dict[str, Any]:
        thresholds = None if self.label_thresholds is None else self.label_thresholds.tolist()
        older = self.as_trained and self.as_trained.to_json()
        return without_none(asdict(self) | {"label_thresholds": thresholds, "as_trained": older})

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

    def answer(self, logits: Floats) -> Labels:
        """The best of the `chosen` labels, or `NO_LABEL`."""
        if not self.multi_label:
            return best_label(logits)
        chosen = self.chosen(logits)
        return np.where(chosen.any(-1), best_label(np.where(chosen, logits, -np.inf)), NO_LABEL)

    def sureness(self, logits: Floats) -> Floats:
        """The score of the `answer`. That of no label is 1 less the best score."""
        scores = np.exp(self.log_scores(logits))
        if self.label_thresholds is None:
            return np.asarray(scores.max(-1))
        given = np.where(scores > self.label_thresholds, scores, 0).max(-1)
        return np.asarray(np.where(given > 0, given, 1 - scores.max(-1)))

    def _trust(self, logits: Floats, familiarity: Floats | None) -> Floats:
        trust: Floats = log_odds(self.sureness(logits))
        if familiarity is not None:
            trust += self.familiarity_weight * np.log(np.maximum(familiarity, UNFAMILIAR_UNDER))
        if self.answer_offsets:
            trust += [self.answer_offsets[answer] for answer in self.answer(logits).tolist()]
        return trust

    def abstentions(
        self,
        logits: Floats,
        familiarity: Floats | None,
        min_score: float | None = None,
        in_doubt: Flags | None = None,
    ) -> list[Abstention | None]:
        """For each text. `min_score` is a plain threshold, in place of the model's own rules.

        A thread is `in_doubt` if it is unclear which of its messages to go by.
        """
        sure = known = [True] * len(logits)
        if min_score:
            sure = (self.sureness(logits) >= min_score).tolist()
        elif min_score is None and self.min_score:
            sure = (self._trust(logits, familiarity) >= log_odds(self.min_score)).tolist()
        if min_score is None and in_doubt is not None:
            sure = (~in_doubt & sure).tolist()
        if familiarity is not None:
            known = (familiarity >= UNFAMILIAR_UNDER).tolist()
        return [
            "unfamiliar" if not is_known else None if is_sure else "unsure"
            for is_known, is_sure in zip(known, sure, strict=True)
        ]
