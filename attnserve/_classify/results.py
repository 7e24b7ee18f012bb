"""The results of many texts, in columns, and in the shape that `attnserve.Result` describes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from attnserve._classify.read_tokens import Unread
from attnserve._classify.token_columns import TokenColumns, to_json
from attnserve._classify.work import Work
from attnserve._runtime.decision import NO_LABEL, Abstention, Flags
from attnserve._runtime.familiarity import Signals
from attnserve._runtime.predictor import Floats, Predictor

Reply = dict[str, Any]

_SCORES_AT_ONCE = 8192


@dataclass(frozen=True)
class Results:
    predictor: Predictor
    top_k: int
    versus: int | None
    logits: Floats  # [texts, classes]
    signals: Signals
    best: list[int]
    targets: list[int]
    coverage: list[float]
    familiarity: list[float | None]
    abstain: list[Abstention | None]
    sizes: list[int]  # of each text, in the tokens that were read
    bounds: list[int]  # text i has the tokens from bounds[i] to the next
    unread: list[Unread]
    in_doubt: Flags | None  # of which message to go by. None if no text is.
    tokens: TokenColumns | None  # None unless they were asked for

    def part(self, start: int, end: int) -> "Results":
        """Of these texts."""
        if end - start == len(self.best):
            return self
        first, last = self.bounds[start], self.bounds[end]
        by_text = ("logits", "best", "targets", "coverage", "familiarity", "abstain", "sizes")
        return replace(
            self,
            **{name: getattr(self, name)[start:end] for name in (*by_text, "unread")},
            signals={name: signal[start:end] for name, signal in self.signals.items()},
            in_doubt=None if self.in_doubt is None else self.in_doubt[start:end],
            bounds=[bound - first for bound in self.bounds[start : end + 1]],
            tokens=self.tokens and self.tokens.part(first, last),
        )

    def heads(self) -> Iterator[Reply]:
        """Each text's reply, without its tokens."""
        name, version = self.predictor.name, self.predictor.version
        labels, bias = self.predictor.card.labels, self.predictor.bias
        multi_label = self.predictor.decision.multi_label
        columns = (self._rankings(), self.targets, self.coverage, self.familiarity, self.abstain)
        for index, ((best, scores), target, coverage, familiarity, abstain) in enumerate(
            zip(*columns, strict=True)
        ):
            head = {
                "model": name,
                "version": version,
                "label": labels[best[0]],
                "score": scores[0],
                "scores": [
                    {"label": labels[label], "score": scores[rank]}
                    for rank, label in enumerate(best)
                ],
                "target": labels[target],
                "bias": bias[target],
                "coverage": coverage,
                "familiarity": familiarity,
                "abstain": abstain,
            }
            if multi_label:
                head["labels"] = [labels[label] for label in self.chosen(index)]
            if self.unread[index]:
                head["unread"] = self.unread[index]
            if self.versus is not None:
                head |= {"bias": bias[target] - bias[self.versus], "versus": labels[self.versus]}
            yield head

    def answers(self) -> list[str]:
        """Each text's best label of those given, or "" where none applies."""
        labels, best = self.predictor.card.labels, self.predictor.decision.answer(self.logits)
        return [labels[label] if label != NO_LABEL else "" for label in best.tolist()]

    def chosen(self, text: int) -> list[int]:
        """The labels that the text is given, best first."""
        logits = self.logits[text]
        chosen = self.predictor.decision.chosen(logits).nonzero()[0].tolist()
        return sorted(chosen, key=lambda label: -logits[label])

    def _rankings(self) -> Iterator[tuple[list[int], list[float]]]:
        ranked = self.predictor.decision.ranked
        step = -(-_SCORES_AT_ONCE // self.logits.shape[1])
        for start in range(0, len(self.logits), step):
            labels, scores = ranked(self.logits[start : start + step], self.top_k)
            yield from zip(labels.tolist(), scores.tolist(), strict=True)

    def replies(self) -> Work[list[Reply]]:
        replies, rows = list(self.heads()), []
        if self.tokens:
            for _, block in self.tokens.blocks():
                rows += block.rows()
                yield None
            for reply, (start, end) in zip(replies, pairwise(self.bounds), strict=True):
                reply["tokens"] = rows[start:end]
        return replies

    def json(self) -> Work[list[bytes]]:
        """`replies`, each as JSON."""
        tokens = (yield from self.tokens.json_by_text(self.bounds)) if self.tokens else None
        replies = []
        for head in map(to_json, self.heads()):
            if tokens:
                head = b"".join([head[:-1], b',"tokens":[', *tokens.popleft(), b"]}"])
            replies.append(head)
            yield None
        return replies
