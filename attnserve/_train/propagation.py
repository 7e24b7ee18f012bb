"""Learning from texts without labels: a logistic regression on their embeddings labels the surest.

Texts that lie close together tend to share a class, so its probabilities are first smoothed over
each text's neighbours (label propagation).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from attnserve._runtime.familiarity import Floats
from attnserve._train.probing import probe_logits
from attnserve.models._fit.rows import Indices, Mark, Rows

_NEIGHBOURS, _STEPS, _SMOOTHING = 10, 20, 0.9
_ROUNDS, _KEPT_SHARE = 2, 0.7
_SHARPNESS = 3.0
_BALANCE = 0.5


def probe_scores(known: Rows, vectors: Floats, others: Floats) -> Floats:
    """The probabilities [others, classes] by a logistic regression on these rows' `vectors`."""
    [logits] = probe_logits(known, vectors, others)
    logits = _SHARPNESS * logits  # the probe is fitted weakly, and so is far too modest
    return np.asarray(special.expit(logits) if known.multi_label else special.softmax(logits, 1))


def neighbours(vectors: Floats) -> Any:
    """Sparse [texts, texts], with rows that sum to 1."""
    links = kneighbors_graph(vectors, min(_NEIGHBOURS, len(vectors) - 1))
    return normalize(links + links.T, "l1")


def smoothed(scores: Floats, graph: Any, multi_label: bool) -> Floats:
    spread = scores
    for _ in range(_STEPS):
        spread = _SMOOTHING * (graph @ spread) + (1 - _SMOOTHING) * scores
    # Or else the class that a few labels happen to favour takes ever more texts.
    return (
        spread if multi_label else np.asarray(normalize(spread / spread.mean(0) ** _BALANCE, "l1"))
    )


def pseudo_labelled(known: Rows, vectors: Floats, pool: Rows, of_pool: Floats, graph: Any) -> Rows:
    """The rows of the `pool` that are among the surest for any question, with those answers."""
    each = [
        _pseudo_labels(own[own.known], vectors[own.known], texts, of_pool, graph)
        for own, texts in zip(known.by_question, pool.by_question, strict=True)
    ]
    return replace(pool, answers=tuple(x.own for x in each))[np.any([x.known for x in each], 0)]


def _pseudo_labels(known: Rows, vectors: Floats, pool: Rows, of_pool: Floats, graph: Any) -> Rows:
    learned, features = known, vectors
    for _ in range(_ROUNDS):
        scores = smoothed(probe_scores(learned, features, of_pool), graph, known.multi_label)
        given = scores > 0.5 if known.multi_label else scores == scores.max(1, keepdims=True)
        sure = np.isin(range(len(pool)), _surest(scores, known.multi_label))
        values = sparse.csr_array(given & sure[:, None], dtype=np.float32)
        pool = replace(pool, answers=(replace(pool.own, values=values, marks=sure * Mark.KNOWN),))
        learned, features = known + pool[sure], np.concatenate([vectors, of_pool[sure]])
    return pool


def _surest(scores: Floats, multi_label: bool) -> Indices:
    """Of each class, so that none is left out."""
    best, margin = scores.argmax(1), margins(scores, multi_label)
    own = (np.flatnonzero(best == label) for label in np.unique(best))
    kept = (rows[np.argsort(-margin[rows])[: round(_KEPT_SHARE * len(rows))]] for rows in own)
    return np.sort(np.concatenate(list(kept)))


def margins(scores: Floats, multi_label: bool) -> Floats:
    """How far each text is from getting another answer."""
    if multi_label:
        return np.asarray(np.abs(2 * scores - 1).min(1))
    return np.asarray(np.diff(np.sort(scores, 1)[:, -2:])[:, 0])
