"""The columns that bulk classification adds to a row, and what they hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from attnserve._classify.job import results_for
from attnserve._classify.options import (
    MAX_TOP_K,
    ExampleLookUp,
    Options,
    check_count,
    check_min_score,
    check_similar,
)
from attnserve._classify.results import Reply, answer_fields
from attnserve._classify.work import finish
from attnserve._data.writers import STRINGS
from attnserve._explain.phrases import evidence_line
from attnserve._runtime.decision import Answers
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import NO_LABEL
from attnserve._system.arguments import whole_number


@dataclass(frozen=True)
class AddedColumns:
    top_k: int = 1  # labels, each with its score
    evidence: int = 0  # phrases
    min_score: float | None = None
    question: str | None = None  # the one that the evidence and the similar texts are for
    similar: int = 0
    examples: ExampleLookUp | None = None

    def __post_init__(self) -> None:
        check_count("top_k", self.top_k, MAX_TOP_K)
        whole_number("evidence", self.evidence, 0)
        check_min_score(self.min_score)
        check_similar(self.similar, self.examples)

    def types(self, predictor: Predictor, existing: Sequence[str] = ()) -> dict[str, str]:
        """Each one's name and Arrow type. All get one suffix, if the input has any of the names."""
        heads, types = predictor.card.heads, dict[str, str]()
        explained = heads[predictor.card.index_of(self.question)]
        for head in heads:
            own = {"predicted_labels": STRINGS} if head.question.multi_label else {}
            own |= {"predicted_label": "string", "predicted_score": "float64"}
            own |= {"predicted_value": "float64"} if head.question.kind == "ordered" else {}
            own |= {"abstain": "string", "familiarity": "float64"}
            for rank in range(2, min(self.top_k, len(head.labels)) + 1):
                own |= {f"rank_{rank}_label": "string", f"rank_{rank}_score": "float64"}
            own |= {"evidence": "string"} if self.evidence and head is explained else {}
            for rank in range(1, 1 + self.similar * (head is explained)):
                label = STRINGS if head.question.multi_label else "string"
                kinds = {"text": "string", "label": label, "similarity": "float64"}
                own |= {f"similar_{rank}_{name}": kind for name, kind in kinds.items()}
            types |= {f"{head.name}_" * bool(heads[1:]) + name: kind for name, kind in own.items()}
        types["skip_reason"] = "string"
        suffixes = ("" if number == 1 else f"_{number}" for number in count(1))
        suffix = next(end for end in suffixes if not {name + end for name in types} & set(existing))
        return {name + suffix: kind for name, kind in types.items()}

    def cells(self, predictor: Predictor, texts: list[str]) -> list[list[Any]]:
        if not texts:
            return []
        options = Options(1, self.evidence > 0, min_score=self.min_score, question=self.question)
        options = options._replace(similar=self.similar, examples=self.examples)
        results, rows = results_for(predictor, texts, options), [list[Any]() for _ in texts]
        for answers in results.answers:
            for row, *cells in zip(rows, *answer_columns(answers), strict=True):
                row += cells
            if others := min(self.top_k, len(answers.question.labels)) - 1:
                for row, answer in zip(rows, answer_fields(answers, self.top_k), strict=True):
                    row += _runners_up(answer, others)
            if self.evidence and answers is results.own:
                for row, text, reply in zip(rows, texts, finish(results.replies()), strict=True):
                    row.append(
                        reply["label"] and evidence_line(text, reply, predictor, self.evidence)
                    )
            for row, some in zip(rows, results.similar * (answers is results.own), strict=False):
                row += [cell for found in some for cell in found.values()]
                row += [None] * 3 * (self.similar - len(some))
        return [[*row, None] for row in rows]

    def skipped(self, predictor: Predictor, fault: str) -> list[Any]:
        names = self.types(predictor)
        return [f"This row {fault}." if name == "skip_reason" else None for name in names]


def answer_columns(answers: Answers) -> list[list[Any]]:
    """One question's, as far as `familiarity`."""
    question, logits = answers.question, answers.logits
    best, further = question.best(logits), question.reply_fields(logits)
    scores = np.exp(question.log_scores(logits)[np.arange(len(best)), best])
    columns = [further["labels"]] if "labels" in further else []
    columns.append([None if x == NO_LABEL else question.labels[x] for x in best.tolist()])
    columns.append(np.where(best == NO_LABEL, 1, scores).round(6).tolist())
    columns += [np.round(further["value"], 6).tolist()] if "value" in further else []
    ranks = [None] * len(best) if answers.familiarity is None else answers.familiarity.tolist()
    return [*columns, answers.abstain.tolist(), ranks]


def _runners_up(answer: Reply, count: int) -> list[Any]:
    """The best labels beside the one that is given, each with its score."""
    rest = [x for x in answer["scores"] if x["label"] != answer["label"]][:count]
    cells = [cell for entry in rest for cell in (entry["label"], round(entry["score"], 6))]
    return cells + [None, None] * (count - len(rest))
