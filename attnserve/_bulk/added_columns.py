"""The columns that bulk classification adds to a row, and what they hold."""

from dataclasses import dataclass
from typing import Any

from attnserve._classify.job import classify
from attnserve._classify.options import MOST_TOP_K, Options, check_count, check_min_score
from attnserve._data.writers import STRINGS
from attnserve._explain.phrases import evidence_line
from attnserve._runtime.predictor import Predictor
from attnserve._system.arguments import whole_number


@dataclass(frozen=True)
class AddedColumns:
    top_k: int = 1  # labels, each with its score
    evidence: int = 0  # phrases
    min_score: float | None = None

    def __post_init__(self) -> None:
        check_count("top_k", self.top_k, MOST_TOP_K)
        whole_number("evidence", self.evidence, 0)
        check_min_score(self.min_score)

    def types(self, predictor: Predictor, existing: list[str]) -> dict[str, str]:
        """Each one's name and Arrow type. None takes the place of a column of the input."""
        return {
            name: kind
            for types in (self._scores(predictor), _decisions(predictor))
            for name, kind in _apart_from(existing, types).items()
        }

    def _scores(self, predictor: Predictor) -> dict[str, str]:
        ranks = range(2, min(self.top_k, len(predictor.card.labels)) + 1)
        types: dict[str, str] = {}
        for prefix in ("predicted", *(f"rank_{rank}" for rank in ranks)):
            types |= {f"{prefix}_label": "string", f"{prefix}_score": "float64"}
        return types | ({"evidence": "string"} if self.evidence else {}) | {"skip_reason": "string"}

    def cells(self, predictor: Predictor, texts: list[str]) -> list[list[Any]]:
        options = Options(self.top_k, explain=self.evidence > 0, min_score=self.min_score)
        rows = []
        for text, result in zip(texts, classify(predictor, texts, options), strict=True):
            row = []
            for ranked in result["scores"]:
                row += [ranked["label"], round(ranked["score"], 6)]
            if self.evidence:
                row.append(evidence_line(text, result, predictor, self.evidence))
            row += [None, result["familiarity"], result["abstain"]]
            rows.append([*row, result["labels"]] if "labels" in result else row)
        return rows

    def skipped(self, predictor: Predictor, fault: str) -> list[Any]:
        names = self._scores(predictor) | _decisions(predictor)
        return [f"This row {fault}." if name == "skip_reason" else None for name in names]


def _decisions(predictor: Predictor) -> dict[str, str]:
    """Last, and with a suffix of their own, so that the others keep their places and names."""
    several = {"predicted_labels": STRINGS} if predictor.decision.multi_label else {}
    return {"familiarity": "float64", "abstain": "string"} | several


def _apart_from(existing: list[str], types: dict[str, str]) -> dict[str, str]:
    suffixes = ("" if number == 1 else f"_{number}" for number in range(1, len(existing) + 2))
    suffix = next(end for end in suffixes if not {name + end for name in types} & set(existing))
    return {name + suffix: kind for name, kind in types.items()}
