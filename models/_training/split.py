"""Which rows are held out."""

from collections.abc import Hashable, Sequence

import numpy as np

from attnserve.models._training.corpus import Indices

NEVER_HELD_OUT = -1
# From here on, one held-out share costs the model less than a second training costs the user.
LARGE_DATA = 20_000
# Enough rows to know an accuracy to about two points.
_ENOUGH_SCORED = 1_000


def linked_groups(twins: Indices, groups: Sequence[Hashable] | None) -> Indices:
    """One id for rows that are tied by the same text or the same group, directly or in a chain."""
    parent = twins.tolist()

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    first: dict[Hashable, int] = {}
    for row, group in enumerate(groups or ()):
        if group != "":
            parent[root(row)] = root(first.setdefault(group, row))
    return np.array([root(row) for row in range(len(parent))])


def stratified_folds(labels: Indices, groups: Indices, count: int, seed: int) -> Indices:
    """Each row's fold. A group stays whole, and every class is spread as evenly as that allows."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    members = [members[index] for index in np.random.default_rng(seed).permutation(len(members))]
    class_sizes = np.bincount(labels)
    held = np.zeros((len(class_sizes), count))
    sizes = np.zeros(count)
    folds = np.full(len(labels), NEVER_HELD_OUT)
    for rows in sorted(members, key=len, reverse=True):
        classes, counts = np.unique(labels[rows], return_counts=True)
        if (counts == class_sizes[classes]).any():
            continue  # holding it out would leave a class with nothing to learn from
        crowding = (counts / class_sizes[classes]) @ held[classes]
        fold = np.lexsort((sizes, crowding))[0]
        folds[rows] = fold
        held[classes, fold] += counts
        sizes[fold] += len(rows)
    return folds


def held_out_sets(labels: Indices, groups: Indices, seed: int) -> list[Indices]:
    """The rows that each trial run is scored on: one set for large data, else a few folds."""
    rows = len(labels)
    count = 5 if rows < 5_000 else 10 if rows < LARGE_DATA else max(20, rows // 5_000)
    folds = stratified_folds(labels, groups, count, seed)
    sets = [held for fold in range(count) if len(held := np.flatnonzero(folds == fold))]
    # One very large group makes a very large fold, which would leave too little to learn from.
    sets.sort(key=lambda held: abs(len(held) - rows / count))
    if rows >= LARGE_DATA:
        return sets[:1]
    scored = np.cumsum([len(held) for held in sets])
    return sets[: np.searchsorted(scored, 0.95 * _ENOUGH_SCORED) + 1]
