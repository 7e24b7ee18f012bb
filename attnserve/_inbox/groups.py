"""Groups of alike texts that a model finds unfamiliar, in which a new class shows itself."""

from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from attnserve._data.provenance import NEW
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.selection import Choice, Selection, clusters
from attnserve._text.tokenizer import is_unspaced, token_keys
from attnserve.models._fit.rows import Indices
from attnserve.models._hyperparameters import OPENING

_TEXTS_A_GROUP, _MAX_CLUSTERS, _MIN_SIZE, _MAX_GROUPS = 12, 100, 3, 20
_NEIGHBOURS, _PHRASES, _ROWS_A_GROUP = 10, 3, 3


class NewGroup(NamedTuple):
    rows: Indices  # from its centre outwards
    phrases: list[str]


def unfamiliar_groups(inbox: Inbox, seed: int) -> list[NewGroup]:
    """The likeliest new class first."""
    rows = np.setdiff1d(np.flatnonzero(inbox.unfamiliar), list(inbox.answers)).astype(np.int64)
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
    return list(map(NewGroup, found, _typical_phrases(inbox.read, found)))


def from_groups(groups: list[NewGroup], selection: Selection, count: int) -> list[Choice]:
    choices: list[Choice] = []
    for number, group in enumerate(groups, 1):
        rows = selection.first_free(group.rows, min(_ROWS_A_GROUP, count - len(choices)))
        choices += [Choice(row, NEW, number) for row in rows]
    return choices


def _phrases_in(text: str) -> list[str]:
    keys = token_keys(text.lstrip()[: 20 * OPENING])[:OPENING]
    runs = (
        keys[start : start + size] for size in (1, 2, 3) for start in range(len(keys) - size + 1)
    )
    worded = (run for run in runs if all(key[0].isalpha() for key in run))
    return ["", *(("" if is_unspaced(run[0]) else " ").join(run) for run in worded)]


def _typical_phrases(texts: list[str], groups: list[Indices]) -> list[list[str]]:
    """Those that many of a group's texts have, and few others."""
    counter = CountVectorizer(analyzer=_phrases_in, binary=True, min_df=2)
    has, phrases, found = counter.fit_transform(texts), counter.get_feature_names_out(), []
    overall, sizes = np.asarray(has.mean(0))[0], np.array(list(map(len, phrases)))
    for group in groups:
        share = np.asarray(has[group].mean(0))[0]
        typical = share * np.log(share.clip(min=1e-9) / overall) * np.sqrt(sizes)
        kept: list[str] = []
        for index in np.argsort(-typical)[:50]:
            phrase = phrases[index]
            is_new = not any(
                set(phrase.split()) & set(x.split()) or phrase in x or x in phrase for x in kept
            )
            if is_new and typical[index] > 0 and share[index] * len(group) > 1.5:
                kept.append(phrase)
        found.append(kept[:_PHRASES])
    return found
