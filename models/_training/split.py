"""Which rows are held out."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from attnserve.models._training.corpus import Indices

NEVER_HELD_OUT = -1


class Budget(NamedTuple):
    """How much training the verdict is worth."""

    folds: int  # on few rows
    enough_scored: int  # rows
    # From here on, one held-out share costs the model less than a second training costs the user.
    large_data: int


FROM_SCRATCH = Budget(5, 1_000, 20_000)  # an accuracy to about two points
ON_A_BASE = Budget(3, 250, 5_000)  # to about five, since each run takes far longer
FOR_A_STUDENT = Budget(5, 0, 20_000)  # one fold, since it gives no verdict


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


def stratified_folds(
    labels: Indices, groups: Indices, count: int, seed: int, every_row: bool = False
) -> Indices:
    """Each row's fold. A group stays whole, and every class is spread as evenly as that allows.

    `labels` are as a `Task`'s. Unless `every_row` is wanted, a class's only group has no fold.
    """
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    members = [members[index] for index in np.random.default_rng(seed).permutation(len(members))]

    def classes_of(rows: Indices) -> Indices:
        return labels[rows] if labels.ndim == 1 else labels[rows].nonzero()[1]

    class_sizes = np.bincount(classes_of(order), minlength=1)
    held = np.zeros((len(class_sizes), count))
    if labels.ndim > 1:
        # The rarest labels choose first (Sechidis et al., 2011), and each puts its first row in
        # the first fold, which may be the only one that is scored.
        members.sort(key=lambda rows: class_sizes[classes_of(rows)].min(initial=len(labels)))
        held[:, 0] = -0.5
    sizes = np.zeros(count)
    folds = np.full(len(labels), NEVER_HELD_OUT)
    for rows in sorted(members, key=len, reverse=True):
        classes, counts = np.unique(classes_of(rows), return_counts=True)
        if not every_row and (counts == class_sizes[classes]).any():
            continue  # holding it out would leave a class with nothing to learn from
        crowding = (counts / class_sizes[classes] ** labels.ndim) @ held[classes]
        fold = np.lexsort((sizes, crowding))[0]
        folds[rows] = fold
        held[classes, fold] += counts
        sizes[fold] += len(rows)
    return folds


def held_out_sets(
    labels: Indices, groups: Indices, seed: int, budget: Budget = FROM_SCRATCH
) -> list[Indices]:
    """The rows that each trial run is scored on: one set for large data, else a few folds."""
    rows = len(labels)
    count = (
        budget.folds if rows < 5_000 else 10 if rows < budget.large_data else max(20, rows // 5_000)
    )
    folds = stratified_folds(labels, groups, count, seed)
    sets = [held for fold in range(count) if len(held := np.flatnonzero(folds == fold))]
    # One very large group makes a very large fold, which would leave too little to learn from.
    # With several labels, the first fold stays first unless it is that far off.
    tolerance = rows / count / 2 if labels.ndim > 1 else 0
    sets.sort(key=lambda held: max(tolerance, abs(len(held) - rows / count)))
    if rows >= budget.large_data:
        return sets[:1]
    scored = np.cumsum([len(held) for held in sets])
    return sets[: np.searchsorted(scored, 0.95 * budget.enough_scored) + 1]
