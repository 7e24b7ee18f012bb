"""Which rows are most worth labelling: varied ones first, and then unsure ones."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from attnserve._data.provenance import RANDOM, UNSURE, VARIED
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.learner import Guesses, Known
from attnserve._runtime.familiarity import Floats
from attnserve._train.propagation import margins
from attnserve.models._fit.rows import Indices

ONE_IN = 5  # rows is drawn at random
_VARIED_ROWS = 100  # before this many have a label, a margin says too little
_CANDIDATES_A_ROW = 20  # the unsure rows are centres among this many times as many
_SAME = 0.97  # the cosine of two texts that only a name or a number tells apart


class Choice(NamedTuple):
    row: int
    reason: str
    group: int | None = None


def clusters(vectors: Floats, count: int, seed: int) -> list[Indices]:
    """By k-means: each one's indices, from its centre outwards. The largest comes first."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of equal texts
        fitted = KMeans(min(count, len(vectors)), max_iter=20, random_state=seed).fit(vectors)
    order = np.linalg.norm(vectors - fitted.cluster_centers_[fitted.labels_], axis=1).argsort()
    found = [order[fitted.labels_[order] == label] for label in np.unique(fitted.labels_)]
    return sorted(found, key=len, reverse=True)


class Selection:
    """It never gives a row twice, nor a near-duplicate of one that is taken."""

    def __init__(self, inbox: Inbox, taken: Iterable[int], seed: int) -> None:
        self._inbox, self._seed = inbox, seed
        self.taken, self.free = np.zeros(len(inbox.texts), bool), np.ones(len(inbox.texts), bool)
        self.free[inbox.pool_size :] = False
        for row in taken:
            self.take(row)
        # By how many are taken, so that a second round does not walk the first one's order.
        self._drawn = np.random.default_rng([seed, self.taken.sum()]).permutation(len(self.free))

    def take(self, row: int) -> None:
        inbox, self.taken[row] = self._inbox, True
        self.free &= (inbox.copies != inbox.copies[row]) & (
            inbox.vectors @ inbox.vectors[row] < _SAME
        )

    def first_free(self, rows: Iterable[int], count: int) -> Iterator[int]:
        for row in islice((int(row) for row in rows if self.free[row]), count):
            self.take(row)
            yield row

    def random(self, count: int) -> list[Choice]:
        return [Choice(row, RANDOM) for row in self.first_free(self._drawn, count)]

    def chosen(self, count: int, known: Known, guesses: Guesses) -> list[Choice]:
        if not self._inbox.is_embedded:
            return []
        labelled = sum(answer.labels is not None for answer in known.answers.values())
        lacking = 0 if known.hints.model_scores else max(0, _VARIED_ROWS - labelled)
        can_doubt = guesses.scores.any() and lacking < _VARIED_ROWS / 2
        found = self._varied(min(count, lacking) if can_doubt else count)
        if can_doubt:
            found += self._unsure(count - len(found), guesses)
        # Near the end of a small pool.
        rest = self.first_free(self._drawn, count - len(found))
        return found + [Choice(row, UNSURE if can_doubt else VARIED) for row in rest]

    def _varied(self, count: int) -> list[Choice]:
        """The centres of clusters that have no row yet."""
        if not count or not self.free.any():
            return []
        wanted = max(_VARIED_ROWS, int(self.taken.sum()) + count)
        every = clusters(self._inbox.vectors, wanted, self._seed)
        centres = [rows[0] for rows in every if not self.taken[rows].any()]
        return [Choice(row, VARIED) for row in self.first_free(centres, count)]

    def _unsure(self, count: int, guesses: Guesses) -> list[Choice]:
        free = np.flatnonzero(self.free)
        if not count or not len(free):
            return []
        order = margins(guesses.scores[free], guesses.multi_label).argsort(kind="stable")
        candidates = free[order[: _CANDIDATES_A_ROW * count]]
        groups = clusters(self._inbox.vectors[candidates], count, self._seed)
        centres = [candidates[rows[0]] for rows in groups]
        return [Choice(row, UNSURE) for row in self.first_free([*centres, *candidates], count)]
