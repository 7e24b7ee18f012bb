"""The results of many texts, in columns, and in the shape that `attnserve.Result` describes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from attnserve._classify.read_tokens import Unread
from attnserve._classify.token_columns import TokenColumns, to_json
from attnserve._classify.work import Work
from attnserve._runtime.decision import Answers, Outputs
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._runtime.questions import NO_LABEL, RULED_OUT, best_labels

Reply = dict[str, Any]

_SCORES_AT_ONCE = 8192


class Contrast(NamedTuple):
    """What a text's contributions add up to: the target's logit, less the mean of those others."""

    target: int
    against: list[int]

    @property
    def labels(self) -> list[int]:
        return [self.target, *self.against]


@dataclass(frozen=True)
class Results:
    predictor: Predictor
    top_k: int
    asked: int  # the head that a reply's own fields are about
    versus: int | None
    outputs: list[Outputs]  # of each head
    answers: list[Answers]
    contrasts: list[Contrast]  # of each text
    coverage: list[float]
    unread: list[Unread]
    bounds: list[int]  # text i has the tokens from bounds[i] to the next
    tokens: TokenColumns | None  # None unless they were asked for
    similar: list[list[Reply]]  # of each text, if they were asked for

    def __len__(self) -> int:
        return len(self.coverage)

    @property
    def own(self) -> Answers:
        """To the question that was asked."""
        return self.answers[self.asked]

    def part(self, start: int, end: int) -> "Results":
        """Of these texts."""
        if end - start == len(self):
            return self
        first, last, texts = self.bounds[start], self.bounds[end], slice(start, end)
        return replace(
            self,
            outputs=[outputs.at(texts) for outputs in self.outputs],
            answers=[answers.at(texts) for answers in self.answers],
            **{name: getattr(self, name)[texts] for name in ("contrasts", "coverage", "unread")},
            similar=self.similar[texts],
            bounds=[bound - first for bound in self.bounds[start : end + 1]],
            tokens=self.tokens and self.tokens.part(first, last),
        )

    def log_scores(self, text: int, logits: Floats) -> Floats:
        """Of variants of a text, such as with a word left out, if the parent's answer stayed."""
        question = self.own.question
        if rivals := question.rivals(self.contrasts[text].target, self.own.logits[text]):
            rivals += self.contrasts[text].against
            logits = np.where(np.isin(range(logits.shape[-1]), rivals), logits, RULED_OUT)
        return question.log_scores(self.predictor.card.heads[self.asked].decision.bounded(logits))

    def summaries(self) -> Iterator[Reply]:
        """Each text's reply, without its tokens."""
        predictor, own = self.predictor, self.own
        start = {"model": predictor.name, "version": predictor.version}
        labels, bias = own.question.labels, predictor.bias[predictor.card.columns[self.asked]]
        names = [answers.question.name for answers in self.answers]
        ranks = repeat(None) if own.familiarity is None else own.familiarity.tolist()
        by_text = zip(
            *[answer_fields(answers, self.top_k) for answers in self.answers], strict=True
        )
        columns = by_text, self.contrasts, self.coverage, ranks, self.unread
        similar = iter(self.similar)
        for answers, (target, against), coverage, rank, unread in zip(*columns, strict=False):
            reply = start | answers[self.asked]
            reply["target"], reply["bias"] = labels[target], bias[target]
            reply["coverage"], reply["familiarity"] = coverage, rank
            if against:
                reply["bias"] -= sum([bias[label] for label in against]) / len(against)
            if self.versus is not None:
                reply["versus"] = labels[self.versus]
            if unread:
                reply["unread"] = unread
            if len(names) > 1:
                reply["question"] = own.question.name
                reply["answers"] = dict(zip(names, answers, strict=True))
            if self.similar:
                reply["similar"] = next(similar)
            yield reply

    def replies(self) -> Work[list[Reply]]:
        replies, rows = list(self.summaries()), []
        if self.tokens:
            for _, block in self.tokens.blocks():
                rows += block.rows()
                yield None
            for reply, (start, end) in zip(replies, pairwise(self.bounds), strict=True):
                reply["tokens"] = rows[start:end]
        return replies

    def json(self, summaries: list[Reply] | None = None) -> Work[list[bytes]]:
        """`replies`, each as JSON. Any `summaries` take the place of its own."""
        tokens = (yield from self.tokens.json_by_text(self.bounds)) if self.tokens else None
        replies = []
        for reply in map(to_json, summaries or self.summaries()):
            if tokens:
                reply = b"".join([reply[:-1], b',"tokens":[', *tokens.popleft(), b"]}"])
            replies.append(reply)
            yield None
        return replies


def answer_fields(answers: Answers, top_k: int) -> Iterator[Reply]:
    """For each text, in the shape that `attnserve.Answer` describes."""
    question, labels = answers.question, answers.question.labels
    step = -(-_SCORES_AT_ONCE // len(labels))
    for start in range(0, len(answers.logits), step):
        logits, abstain = (x[start : start + step] for x in (answers.logits, answers.abstain))
        texts, scores = np.arange(len(logits)), np.exp(question.log_scores(logits))
        best, top = question.best(logits), best_labels(logits, top_k)
        ranked, further = top.tolist(), question.reply_fields(logits).items()
        if question.parent:
            counts = (logits > RULED_OUT / 2).sum(1).tolist()
            ranked = [some[:count] for some, count in zip(ranked, counts, strict=True)]
        columns = best, scores[texts, best], scores[texts[:, None], top], abstain
        rows = zip(ranked, *[column.tolist() for column in columns], strict=True)
        for text, (some, label, score, of_some, reason) in enumerate(rows):
            fields = {
                "label": None if label == NO_LABEL else labels[label],
                "score": 1.0 if label == NO_LABEL else score,
                "scores": [{"label": labels[x], "score": of_some[at]} for at, x in enumerate(some)],
                "abstain": reason,
            }
            for name, values in further:
                fields[name] = values[text]
            yield fields
