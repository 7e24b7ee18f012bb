"""One text's result, where an LLM has answered in the model's place."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from attnserve._classify.results import Reply, Results
from attnserve._runtime.decision import Answers
from attnserve._runtime.questions import NO_LABEL, RULED_OUT


def overruled(results: Results, said: Mapping[int, list[str]], by: str) -> Reply:
    """Its summary. `said` has labels by head, and counts only where the model abstains.

    The scores stay the model's own, and so does the evidence, which speaks for `target`.
    """
    card, answers = results.predictor.card, list(results.answers)
    changes, given = dict[int, Reply](), dict[int | None, int]()
    for index, parent in card.order:
        own, decision = answers[index], card.heads[index].decision
        if parent in given:  # its label must belong to the parent's new one
            logits = own.question.given(np.array([given[parent]]), results.outputs[index].logits)
            own = answers[index] = replace(own, logits=decision.bounded(logits))
            given[index] = int(own.answer[0])
        if given.get(index) == NO_LABEL and parent in changes:
            changes[index] = {"abstain": None}
        elif own.abstain[0] and (fields := _fields_for(own, said.get(index, []))):
            changes[index] = fields | {"abstain": None, "answered_by": by}
            given[index] = own.question.labels.index(fields["label"])
    [reply] = replace(results, answers=answers).summaries()
    for index, fields in changes.items():
        if "answers" in reply:
            reply["answers"][card.heads[index].name] |= fields
    return reply | changes.get(results.asked, {})


def _fields_for(own: Answers, labels: list[str]) -> Reply:
    question, [logits] = own.question, own.logits
    scores = dict(zip(question.labels, np.exp(question.log_scores(logits)).tolist(), strict=True))
    possible = [x for x in labels if logits[question.labels.index(x)] > RULED_OUT / 2]
    if not (ranked := sorted(possible, key=scores.__getitem__, reverse=True)):
        return {}
    several = {"labels": ranked} if question.multi_label else {}
    return {"label": ranked[0], "score": scores[ranked[0]], **several}
