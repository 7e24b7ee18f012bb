"""Copies of a text, such as its replies and forwards, which must be held out together."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from attnserve._errors import counted
from attnserve._system.reporter import Reporter
from attnserve.models._fit.rows import Indices, Role, Rows

_MIN_COSINE = 0.7  # of two texts' words and pairs of words, weighted by their IDF
_MAX_FEATURES = 128  # of a text: those with the least hash, so that copies keep the same ones
_RAREST = 4  # a text is compared only with others that share one of its rarest features
_CHUNK = 50_000
# A larger cluster is a chain of texts made from one pattern, which new texts will follow too.
_MAX_CLUSTER, _MAX_CLUSTER_SHARE = 12, 0.02


def with_copies_grouped(rows: Rows, reporter: Reporter) -> Rows:
    """One group for rows that are tied by their text or their group, directly or in a chain."""
    everyone, (_, first, group) = np.arange(len(rows)), np.unique(rows.group, True, True)
    labelled = rows.where(Role.LABELLED, Role.DEV)
    distinct = labelled[rows.duplicates[labelled] == labelled]
    cluster, original = _components(len(distinct), *_near_pairs(rows[distinct])), everyone.copy()
    _, leader, sizes = np.unique(cluster, return_index=True, return_counts=True)
    small = sizes[cluster] <= max(_MAX_CLUSTER, _MAX_CLUSTER_SHARE * len(distinct))
    original[distinct[small]] = distinct[leader[cluster[small]]]
    if copies := int((original != everyone).sum()):
        reporter.info(
            f"Near-duplicates of another text: {counted(copies, 'row')}. They are not used "
            "to test each other."
        )
    ties = np.r_[rows.duplicates, first[group], original]
    return replace(rows, group=_components(len(rows), np.tile(everyone, 3), ties))


def _components(size: int, first: Indices, second: Indices) -> Indices:
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1], np.int64)


def _near_pairs(rows: Rows) -> tuple[Indices, Indices]:
    """Of rows with the same answer to any question, since only those would flatter each other."""
    features = _features(rows)
    seen_in = np.bincount(features.indices, minlength=features.shape[1])
    vectors = normalize(features @ sparse.diags_array(np.log((len(rows) + 1) / seen_in.clip(1))))

    row, feature = features.nonzero()
    row, feature = (side[seen_in[feature] > 1] for side in (row, feature))
    first, last = np.full(len(seen_in), len(rows)), np.zeros(len(seen_in), np.int64)
    np.minimum.at(first, feature, row)
    np.maximum.at(last, feature, row)
    order = np.lexsort((feature, seen_in[feature], row))
    row, feature = row[order], feature[order]
    rarest = np.arange(len(row)) - row.searchsorted(row) < _RAREST
    partners = np.r_[first[feature[rarest]], last[feature[rarest]]]
    one, other = np.unique([np.tile(row[rarest], 2), partners], axis=1)

    near = np.zeros(len(one), bool)
    for start in range(0, len(one), _CHUNK):
        left, right = one[start : start + _CHUNK], other[start : start + _CHUNK]
        same = [abs(own.values[left] - own.values[right]).sum(1) == 0 for own in rows.answers]
        alike = np.any(same or [True], 0)
        near[start : start + _CHUNK] = alike & (
            (vectors[left] * vectors[right]).sum(1) >= _MIN_COSINE
        )
    return one[near], other[near]


def _features(rows: Rows) -> Any:
    """Sparse [rows, features], with 1 where a text has a word or a pair of words."""
    is_word = np.array([any(map(str.isalnum, key)) for key in rows.keys], bool)
    hashes = np.random.default_rng(0).integers(2**62, size=(2, len(rows.keys)))

    def of(tokens: Indices) -> Indices:
        words = tokens[is_word[tokens]]
        pairs = hashes[0, words[:-1]] ^ hashes[1, words[1:]]
        return np.unique(np.r_[hashes[0, words], pairs])[:_MAX_FEATURES]

    by_row = list(map(of, rows.tokens))
    distinct, columns = np.unique(np.concatenate(by_row), return_inverse=True)
    starts = np.cumsum([0, *map(len, by_row)])
    shape = len(rows), max(1, len(distinct))
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape)
