"""Texts as the vectors that a head classifies, and that head as a linear function of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._classify.job import Job
from attnserve._classify.options import Options
from attnserve._classify.work import finish
from attnserve._runtime.card import Head
from attnserve._runtime.decision import Outputs
from attnserve._runtime.familiarity import TAUGHT_OUTPUTS, Floats
from attnserve._runtime.head_weights import HeadWeights, head_weights
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import Flags
from attnserve._system.reporter import Reporter

_CHUNK = 256


class Embedded(NamedTuple):
    """Some texts, as one head sees them."""

    pooled: Floats  # [texts, size] from which the logits follow
    for_scope: Floats  # the same, but that a long text's windows count by their lengths
    outputs: Outputs
    coverage: Floats

    def at(self, texts: NDArray[Any]) -> "Embedded":
        pooled, for_scope, outputs, coverage = self
        return Embedded(pooled[texts], for_scope[texts], outputs.at(texts), coverage[texts])


def embedded(predictor: Predictor, texts: Sequence[str], reporter: Reporter) -> list[Embedded]:
    """For each head. The texts are read as a server would read them."""
    predictor, heads = predictor.pooling(), range(len(predictor.card.heads))
    order = np.argsort(list(map(len, texts)), kind="stable")  # which fills the batches
    chunks = []
    for start in range(0, len(order), _CHUNK):
        some = [texts[row] for row in order[start : start + _CHUNK]]
        finish((job := Job(predictor, some, Options(explain=False))).read())
        found = finish(job.run())
        chunks.append([(*job.pooled(at), found.outputs[at], found.coverage) for at in heads])
        reporter.progress("Encoding the texts", start + len(some), len(order))
    joined = []
    for parts in zip(*chunks, strict=True):
        pooled, for_scope, outputs, coverage = zip(*parts, strict=True)
        own = Embedded(
            np.concatenate(pooled, dtype=np.float32),
            np.concatenate(for_scope, dtype=np.float32),
            Outputs.joined(outputs),
            np.concatenate(coverage),
        )
        joined.append(own.at(order.argsort()))
    return joined


class Rows(NamedTuple):
    """Those that one head is to learn."""

    seen: Embedded
    truth: Flags  # [rows, labels once the classes are changed]
    off_topic: Flags
    by_model: Flags  # an LLM errs often, so its labels are evidence, where a person's are demands

    def at(self, rows: NDArray[Any]) -> "Rows":
        return Rows(self.seen.at(rows), *(column[rows] for column in self[1:]))


class Layer(NamedTuple):
    """It gives calibrated logits. With several labels a text, it gives only a part of them."""

    weight: Floats  # [size, labels]
    bias: Floats  # [labels]

    @classmethod
    def of(cls, head: Head, weights: HeadWeights) -> Self:
        scale, shift = _calibration_of(head)
        return cls(weights["weight"] / scale, weights["bias"] / scale + shift)

    def stored(self, head: Head) -> HeadWeights:
        scale, shift = _calibration_of(head)
        return {"weight": self.weight * scale, "bias": (self.bias - shift) * scale}

    def plus(self, change: "Layer") -> "Layer":
        return Layer(self.weight + change.weight, self.bias + change.bias)

    def __call__(self, pooled: Floats) -> Floats:
        return pooled @ self.weight + self.bias


def scope_layer(weights: HeadWeights) -> Layer:
    """It gives the `TAUGHT_OUTPUTS`."""
    return Layer(weights["scope_weight"], weights["scope_bias"])


def outputs_after(seen: Embedded, taught: Predictor, index: int) -> Outputs:
    """What a head of one label a text gives once it is taught, without encoding the texts again."""
    head, weights = taught.card.heads[index], head_weights(taught.content, index)
    signals = dict(seen.outputs.signals)
    if head.taught_scope:
        signals |= zip(TAUGHT_OUTPUTS, scope_layer(weights)(seen.for_scope).T, strict=True)
    return seen.outputs._replace(logits=Layer.of(head, weights)(seen.pooled), signals=signals)


def _calibration_of(head: Head) -> tuple[float, float]:
    """The graph's and then `calibrate`'s, as one temperature and one shift."""
    later = head.decision
    return head.temperature * later.temperature, head.shift / later.temperature + later.shift


class Points(NamedTuple):
    """Texts, or points that stand for them."""

    pooled: Floats  # [points, size]
    logits: Floats  # [points, labels] calibrated

    def vectors(self, head: Head, layer: Layer) -> Floats:
        """As a `Summary` has them. Neither `teach` nor `calibrate` changes these.

        With several labels a text, they end in what each label's own attention adds to its logit.
        """
        if not head.question.multi_label:
            return self.pooled
        return np.hstack(
            [self.pooled, (self.logits - layer(self.pooled)) * _calibration_of(head)[0]]
        )

    @classmethod
    def of(cls, vectors: Floats, head: Head, layer: Layer) -> Self:
        pooled, remainder = np.hsplit(vectors, [len(layer.weight)])
        added = remainder / _calibration_of(head)[0] if remainder.size else 0
        return cls(pooled, layer(pooled) + added)
