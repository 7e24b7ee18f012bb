"""Groups of alike texts that a model finds unfamiliar, in which a new class shows itself."""

from typing import NamedTuple

import numpy as np

from attnserve._data.provenance import NEW
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.selection import Choice, Selection, clusters
from attnserve._text.typical_phrases import typical_phrases
from attnserve.models._fit.rows import Indices

_TEXTS_A_GROUP, _MAX_CLUSTERS, _MIN_SIZE, _MAX_GROUPS = 12, 100, 3, 20
_NEIGHBOURS, _ROWS_A_GROUP = 10, 3


class NewGroup(NamedTuple):
    rows: Indices  # from its centre outwards
    phrases: list[str]


def unfamiliar_groups(inbox: Inbox, seed: int) -> list[NewGroup]:
    """The likeliest new class first."""
    rows = np.setdiff1d(np.flatnonzero(inbox.unfamiliar), inbox.answered_rows()).astype(np.int64)
    if len(rows) < _MIN_SIZE:
        return []
    count = min(_MAX_CLUSTERS, -(-len(rows) // _TEXTS_A_GROUP))
    found = [
        rows[own] for own in clusters(inbox.vectors[rows], count, seed) if len(own) >= _MIN_SIZE
    ]

    def density(group: Indices) -> float:
        """An odd text of a known class has familiar neighbours, and a stray one has none near."""
        cosines = inbox.vectors[group] @ inbox.vectors.T
        nearest = np.argsort(-cosines, 1)[:, 1 : _NEIGHBOURS + 1]
        return float(
            (np.take_along_axis(cosines, nearest, 1) ** 2 * inbox.unfamiliar[nearest]).sum()
        )

    found = sorted(found, key=density, reverse=True)[:_MAX_GROUPS]
    return list(map(NewGroup, found, typical_phrases(inbox.read, found)))


def from_groups(groups: list[NewGroup], selection: Selection, count: int) -> list[Choice]:
    choices: list[Choice] = []
    for number, group in enumerate(groups, 1):
        rows = selection.first_free(group.rows, min(_ROWS_A_GROUP, count - len(choices)))
        choices += [Choice(row, NEW, number) for row in rows]
    return choices
