"""One text in depth. Nothing here is on the path of `/classify`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from attnserve._classify.job import Job, Options, Reply
from attnserve._errors import AttnserveError
from attnserve._explain.occlusion import Occlusion
from attnserve._explain.phrases import top_phrases
from attnserve._runtime.predictor import Floats, Predictor, Window, WindowOutput

MOST_PHRASES = 100
MOST_OCCLUDED_TOKENS = 4_000

_MATRICES = ["soft", "enhancement", "reduction"]


class Depth(NamedTuple):
    phrases: int = 5
    occlusion: bool = False
    matrices: bool = False


class ExplainJob:
    def __init__(
        self,
        predictor: Predictor,
        text: str,
        options: Options,
        depth: Depth,
        most_tokens: int | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise AttnserveError("text must be one string.", "invalid_field")
        if not 1 <= depth.phrases <= MOST_PHRASES:
            raise AttnserveError(f"phrases must be from 1 to {MOST_PHRASES}.", "invalid_field")
        if depth.matrices and predictor.card.architecture["arch"] != "mixed-attention":
            raise AttnserveError(
                "Only a mixed-attention model has matrices. Choose one, or do not ask for them.",
                "no_matrices",
            )
        self.predictor, self._text, self._depth = predictor, text, depth
        self._job = Job(predictor, text, options, most_tokens)
        self._tokens, self.token_count = self._job.tokens_of(0), self._job.token_count
        for name, limit in (("occlusion", MOST_OCCLUDED_TOKENS), ("matrices", predictor.window)):
            if getattr(depth, name) and self._job.token_count > limit:
                raise AttnserveError(
                    f"The text has {self._job.token_count:,} tokens, over the limit of {limit:,} "
                    f"for {name}. Send a part of it.",
                    "too_long_to_explain",
                )
        self.predictions = self._job.predictions
        self._outputs: list[WindowOutput] = []
        self._occlusion = Occlusion(predictor, self._tokens.texts) if depth.occlusion else None

    def steps(self) -> Iterator[list[Window]]:
        """Windows to run. Give each step's outputs to `take`, and then ask for the `reply`."""
        yield self._job.windows
        if self._occlusion:
            yield from self._occlusion.steps()

    def take(self, outputs: list[WindowOutput]) -> None:
        if self._outputs and self._occlusion:
            self._occlusion.take(outputs)
        else:
            self._outputs = outputs

    def run(self) -> Reply:
        for windows in self.steps():
            self.take(self.predictor.run(windows))
        return self.reply()

    def reply(self) -> Reply:
        [reply] = self._job.results(self._outputs)
        reply["phrases_for"], reply["phrases_against"] = top_phrases(
            self._text, reply, self._tokens, self.predictor, self._depth.phrases
        )
        if self._occlusion:
            whole, without = (
                self._probability(log_probabilities, reply)
                for log_probabilities in (
                    self._job.log_probabilities(self._outputs),
                    self._occlusion.log_probabilities(),
                )
            )
            reply["occlusion"] = (whole - without).tolist()
        if self._depth.matrices:
            real = slice(self._job.token_count)
            outputs = self.predictor.session.run(_MATRICES, self.predictor.feed(self._job.windows))
            soft, enhancement, reduction = (output[0, real, real] for output in outputs)
            matrices = (soft, enhancement, reduction, soft + enhancement - reduction)
            names = [*_MATRICES, "combined"]
            reply["matrices"] = {n: m.tolist() for n, m in zip(names, matrices, strict=True)}
        return reply

    def _probability(self, log_probabilities: Floats, reply: Reply) -> Floats:
        """Of the target; with `versus`, as if there were only those two labels."""
        labels = self.predictor.card.labels
        target = log_probabilities[:, labels.index(reply["target"])]
        if "versus" in reply:
            target = target - np.logaddexp(
                target, log_probabilities[:, labels.index(reply["versus"])]
            )
        return np.exp(target)
