"""The columns that bulk classification adds to a row, and what they hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from attnserve._classify.job import classify
from attnserve._classify.options import MAX_TOP_K, Options, check_count, check_min_score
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
        check_count("top_k", self.top_k, MAX_TOP_K)
        whole_number("evidence", self.evidence, 0)
        check_min_score(self.min_score)

    def types(self, predictor: Predictor, existing: Sequence[str] = ()) -> dict[str, str]:
        """Each one's name and Arrow type. All get one suffix, if the input has any of the names."""
        types = {"predicted_labels": STRINGS} if predictor.decision.multi_label else {}
        types |= {"predicted_label": "string", "predicted_score": "float64"}
        types |= {"abstain": "string", "familiarity": "float64"}
        for rank in range(2, min(self.top_k, len(predictor.card.labels)) + 1):
            types |= {f"rank_{rank}_label": "string", f"rank_{rank}_score": "float64"}
        types |= ({"evidence": "string"} if self.evidence else {}) | {"skip_reason": "string"}
        suffixes = ("" if number == 1 else f"_{number}" for number in count(1))
        suffix = next(end for end in suffixes if not {name + end for name in types} & set(existing))
        return {name + suffix: kind for name, kind in types.items()}

    def cells(self, predictor: Predictor, texts: list[str]) -> list[list[Any]]:
        options = Options(self.top_k, explain=self.evidence > 0, min_score=self.min_score)
        rows = []
        for text, result in zip(texts, classify(predictor, texts, options), strict=True):
            best, *others = (
                (entry["label"], round(entry["score"], 6)) for entry in result["scores"]
            )
            row = [result["labels"]] if "labels" in result else []
            row += [*best, result["abstain"], result["familiarity"], *chain(*others)]
            if self.evidence:
                row.append(evidence_line(text, result, predictor, self.evidence))
            rows.append([*row, None])
        return rows

    def skipped(self, predictor: Predictor, fault: str) -> list[Any]:
        names = self.types(predictor)
        return [f"This row {fault}." if name == "skip_reason" else None for name in names]
