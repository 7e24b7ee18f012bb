"""The columns that bulk classification adds to a row, and what they hold."""

from dataclasses import dataclass
from typing import Any

from attnserve._classify.job import classify
from attnserve._classify.options import MOST_TOP_K, Options, check_count
from attnserve._classify.work import finish
from attnserve._explain.phrases import top_phrases
from attnserve._runtime.predictor import Predictor
from attnserve._system.arguments import whole_number


@dataclass(frozen=True)
class AddedColumns:
    top_k: int = 1  # labels, each with its score
    evidence: int = 0  # phrases

    def __post_init__(self) -> None:
        check_count("top_k", self.top_k, MOST_TOP_K)
        whole_number("evidence", self.evidence, 0)

    def types(self, predictor: Predictor, existing: list[str]) -> dict[str, str]:
        """Each one's name and Arrow type. None takes the place of a column of the input."""
        ranks = range(2, min(self.top_k, len(predictor.card.labels)) + 1)
        types: dict[str, str] = {}
        for prefix in ("predicted", *(f"rank_{rank}" for rank in ranks)):
            types |= {f"{prefix}_label": "string", f"{prefix}_score": "float64"}
        if self.evidence:
            types["evidence"] = "string"
        types["skip_reason"] = "string"
        suffixes = ("" if number == 1 else f"_{number}" for number in range(1, len(existing) + 2))
        suffix = next(end for end in suffixes if not {name + end for name in types} & set(existing))
        return {name + suffix: kind for name, kind in types.items()}

    def cells(self, predictor: Predictor, texts: list[str]) -> list[list[Any]]:
        """For each text, all but the `skip_reason`."""
        results = classify(predictor, texts, Options(self.top_k, explain=self.evidence > 0))
        rows = []
        for text, result in zip(texts, results, strict=True):
            row = []
            for ranked in result["scores"]:
                row += [ranked["label"], round(ranked["score"], 6)]
            if self.evidence:
                phrases, _ = finish(top_phrases(text, result, predictor, self.evidence))
                row.append("; ".join(f"{p['text']} ({p['contribution']:+.2f})" for p in phrases))
            rows.append(row)
        return rows
