"""What a model file keeps in place of its training rows: where each class's vectors lie.

That is a mean for each class, and the main directions in which texts spread around their means.
Points drawn from it stand for the old traffic while a head is fitted anew.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from attnserve._runtime.card import Head, compact_json
from attnserve._runtime.familiarity import UNFAMILIAR_UNDER, Floats
from attnserve._runtime.head_weights import head_weights
from attnserve._runtime.model_file import SUMMARIES_KEY, metadata_in
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import NO_LABEL, Flags, Labels, Question
from attnserve._system.reporter import Reporter
from attnserve._teach.vectors import Layer, Points, embedded

# With at most one direction for this many texts, each is a blend, and no text's own vector.
_MAX_DIRECTIONS, _TEXTS_A_DIRECTION = 256, 3
# Until a class has several texts, they are taken to spread as the classes do, times the second.
_TEXTS_TO_TRUST, _PRIOR_SPREAD = 3, 0.5
# A network has learned its own rows by heart, so new texts spread further: in the same directions,
# evenly in all, and more so the further they stray towards another class.
_WIDER, _EVENLY, _WIDER_IF_ASTRAY = 1.1, 0.3, 1.0
_NEAREST = 0.3  # the chance that the class which a point strays towards is the nearest
_FROM_NAMES = 1.0  # how far texts stray, for a model that has seen little but its classes' names
_FURTHEST, _UNKNOWN_ACCURACY = 1.2, 0.75
_POINTS, _MAX_LOGITS = 2500, 4_000_000


@dataclass(frozen=True)
class Summary:
    """Of one head. A group is a class as it was first learned, so a merged one has several."""

    labels: Labels  # [groups], or `NO_LABEL` for texts that have none
    rows: Floats  # [groups]
    means: Floats  # [groups, size]
    directions: Floats  # [directions, size] each as long as the deviation along it
    deviations: Floats  # [size] of what those leave out
    texts: int = 0  # that it was made from
    straying: float = 0.0  # how far, on average. It makes the points as doubtful as held-out rows.

    @classmethod
    def empty(cls, size: int) -> Self:
        none = np.empty((0, size), np.float32)
        return cls(np.empty(0, np.int64), np.empty(0), none, none, np.zeros(size, np.float32))

    @property
    def covariance(self) -> Floats:
        return np.asarray(self.directions.T @ self.directions + np.diag(self.deviations**2))

    def with_texts(self, vectors: Floats, given: Flags, rows_a_text: float = 1.0) -> Self:
        """`given` [texts, labels] are theirs. Each joins the nearest group of each of them."""
        if not len(vectors):
            return self
        texts, own = np.column_stack([~given.any(1), given]).nonzero()
        members, own = vectors[texts], own + NO_LABEL
        labels = np.r_[self.labels, np.setdiff1d(own, self.labels)]
        more = len(labels) - len(self.labels)
        before, means = np.pad(self.rows, (0, more)), np.pad(self.means, [(0, more), (0, 0)])
        groups = np.empty(len(own), np.int64)
        for label in np.unique(own):
            some = np.flatnonzero(labels == label)
            groups[own == label] = some[_distances(members[own == label], means[some]).argmin(1)]
        sums = means * before[:, None]
        np.add.at(sums, groups, rows_a_text * members)
        rows = before + rows_a_text * np.bincount(groups, minlength=len(labels))
        means = (sums / rows[:, None]).astype(np.float32)

        gaps, earlier = members - means[groups], max(0, self.texts - len(self.labels))
        prior = _PRIOR_SPREAD * np.diag(means.var(0) + 1e-6) if not self.texts else self.covariance
        total = (earlier + _TEXTS_TO_TRUST) * prior + gaps.T @ gaps
        covariance = total / (earlier + _TEXTS_TO_TRUST + len(gaps) - more)
        variances, axes = np.linalg.eigh(covariance)
        rank = min(_MAX_DIRECTIONS, (self.texts + len(vectors)) // _TEXTS_A_DIRECTION)
        left_out = variances[: max(0, len(variances) - rank)]
        beyond = (variances - left_out.sum() / max(1, len(left_out))).clip(min=0)
        directions = (axes * np.sqrt(beyond)).T[len(left_out) :].astype(np.float32)
        deviations = np.sqrt((covariance.diagonal() - np.square(directions).sum(0)).clip(min=0))
        count = self.texts + len(vectors)
        return type(self)(
            labels, rows, means, directions, deviations.astype(np.float32), count, self.straying
        )

    def drawn(self, seed: int, share: float = 1.0) -> Floats:
        """[points, size], which lie about as new texts would. A `share` of the usual number."""
        random, (groups, size) = np.random.default_rng(seed), self.means.shape
        count = int(share * np.clip(_MAX_LOGITS // groups, 500, _POINTS + 5 * groups))
        # A class that was taught from five rows may be as common as any.
        shares = (self.rows + np.median(self.rows)).cumsum()
        own = shares.searchsorted((np.arange(count) + random.random()) * shares[-1] / count)
        present, places = np.unique(own, return_inverse=True)
        nearest = _distances(self.means[present], self.means).argsort(1)  # the first is itself
        others = nearest[places, random.geometric(_NEAREST, count).clip(max=groups - 1)]
        astray = (self.straying * random.exponential(size=(count, 1))).clip(max=_FURTHEST)
        astray = astray.astype(np.float32)
        between = (self.means[own] + self.means[others] + self.means.mean(0)) / 3

        variances = np.square(self.directions).sum(0) + self.deviations**2
        deviations = np.sqrt(self.deviations**2 + _EVENLY**2 * variances)
        noise = random.standard_normal((count, len(self.directions)), np.float32) @ self.directions
        noise += deviations * random.standard_normal((count, size), np.float32)
        noise *= _WIDER * (1 + _WIDER_IF_ASTRAY * astray)
        return np.asarray(
            self.means[own] + astray * (between - self.means[own]) + noise, np.float32
        )

    def to_json(self) -> dict[str, Any]:
        arrays = {
            name: base64.b64encode(getattr(self, name).astype("<f2").tobytes()).decode()
            for name in ("means", "directions", "deviations")
        }
        counts = {"labels": self.labels.tolist(), "rows": self.rows.round(2).tolist()}
        return counts | arrays | {"texts": self.texts, "straying": self.straying}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        means, directions, deviations = (
            np.frombuffer(base64.b64decode(stored[name]), "<f2").astype(np.float32)
            for name in ("means", "directions", "deviations")
        )
        return cls(
            np.array(stored["labels"]),
            np.array(stored["rows"], float),
            means.reshape(-1, len(deviations)),
            directions.reshape(-1, len(deviations)),
            deviations,
            stored["texts"],
            stored["straying"],
        )


def _distances(some: Floats, among: Floats) -> Floats:
    """Squared, and less a constant for each of `some`. -> [some, among]"""
    return np.asarray(np.square(among).sum(1) - 2 * some @ among.T)


def summarised(predictor: Predictor, texts: Sequence[str], reporter: Reporter) -> list[Summary]:
    """For each head of a new model, from texts that it has learned, by its own answers to them."""
    card, found = predictor.card, []
    for index, seen in enumerate(embedded(predictor, texts, reporter)):
        head = card.heads[index]
        ranks = head.decision.ranks(seen.outputs)
        if ranks is not None and (familiar := ranks >= UNFAMILIAR_UNDER).mean() > 0.5:
            seen = seen.at(familiar)
        layer = Layer.of(head, head_weights(predictor.content, index))
        vectors = Points(seen.pooled, seen.outputs.logits).vectors(head, layer)
        given, rows = head.question.chosen(seen.outputs.logits), card.training.rows / len(vectors)
        summary = Summary.empty(vectors.shape[1]).with_texts(vectors, given, max(1, rows))
        found.append(_as_doubtful_as_held_out_rows(summary, head, layer))
    return found


def _as_doubtful_as_held_out_rows(summary: Summary, head: Head, layer: Layer) -> Summary:
    """Calibrated scores of new texts average the accuracy."""
    if not head.verdict and summary.texts < _TEXTS_TO_TRUST * len(summary.labels):
        return replace(summary, straying=_FROM_NAMES)
    wanted, low, high = head.verdict.accuracy if head.verdict else _UNKNOWN_ACCURACY, 0.0, 1.6
    for _ in range(6):
        summary = replace(summary, straying=round((low + high) / 2, 4))
        logits = Points.of(summary.drawn(0), head, layer).logits
        is_too_sure = chance_of_being_right(head.question, logits, logits).mean() > wanted
        low, high = (summary.straying, high) if is_too_sure else (low, summary.straying)
    return summary


def chance_of_being_right(question: Question, answering: Floats, believed: Floats) -> Floats:
    """Of the answers that the first logits give, if the second are the truth. -> [texts]"""
    given, scores = question.chosen(answering), np.exp(question.log_scores(believed))
    if question.multi_label:
        return np.asarray(np.where(given, scores, 1 - scores).prod(1))
    return np.asarray((given * scores).sum(1))


def stored(summaries: list[Summary]) -> str:
    return compact_json([summary.to_json() for summary in summaries])


def summaries_in(predictor: Predictor) -> list[Summary]:
    """Empty for a model that was trained before format 4."""
    metadata = metadata_in(predictor.content)
    return list(map(Summary.from_json, json.loads(metadata.get(SUMMARIES_KEY, "[]"))))
