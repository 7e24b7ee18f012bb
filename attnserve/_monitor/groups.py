"""Groups of alike texts that a model finds unfamiliar, without torch or scikit-learn.

Any traffic has odd texts, which lie among familiar ones. Those of a new topic lie among each other.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from attnserve._runtime.familiarity import ODD_UP_TO, Floats
from attnserve._similar.index import Index
from attnserve._text.tokenizer import tokenize
from attnserve._text.typical_phrases import typical_phrases

_NEIGHBOURS, _TEXTS_A_NEIGHBOUR, _MAX_NEIGHBOURS = 6, 100, 40
_ODD_NEIGHBOURS = 0.55  # the share, by their likeness, that a text of a group has at least
_MIN_SIZE, _MAX_GROUPS, _EXAMPLES, _ROUNDS = 4, 10, 3, 10
_MAX_CHARACTERS, _EXAMPLE_CHARACTERS = 3000, 500

# From each text to those that are like it, with their cosines.
_Links = dict[int, defaultdict[int, float]]


@dataclass(frozen=True)
class Topic:
    """Similar texts that the model finds unfamiliar: how many, their phrases, and examples."""

    size: int
    phrases: list[str]
    examples: list[str]


def topics_in(texts: list[str], familiarity: Floats, vectors: Floats | None) -> list[Topic]:
    """The largest first. Texts are alike by their words, and by any `vectors` [texts, size]."""
    is_odd = familiarity <= ODD_UP_TO
    near = _neighbours(texts, np.flatnonzero(is_odd).tolist(), vectors)
    links: _Links = {
        row: defaultdict(float)
        for row, own in near.items()
        if sum(cosine for x, cosine in own.items() if is_odd[x])
        > _ODD_NEIGHBOURS * sum(own.values())
    }
    for row in links:
        for other in near[row].keys() & links.keys():
            links[row][other] += near[row][other]
            links[other][row] += near[row][other]
    groups = [group for group in _communities(links) if len(group) >= _MIN_SIZE][:_MAX_GROUPS]
    return [
        Topic(len(group), phrases, [texts[row][:_EXAMPLE_CHARACTERS] for row in group[:_EXAMPLES]])
        for group, phrases in zip(groups, typical_phrases(texts, groups), strict=True)
    ]


def _neighbours(texts: list[str], rows: list[int], vectors: Floats | None) -> _Links:
    count = min(max(_NEIGHBOURS, len(texts) // _TEXTS_A_NEIGHBOUR), _MAX_NEIGHBOURS)
    tokens = [tokenize(text[:_MAX_CHARACTERS]).texts for text in texts]
    index, everyone, found = Index(tokens), np.ones(len(texts), bool), _Links()
    if vectors is not None:
        vectors = vectors - vectors.mean(0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    for row in rows:
        pairs = index.nearest(tokens[row], count + 1, everyone)
        if vectors is not None:
            nearest = (cosines := vectors @ vectors[row]).argpartition(-count - 1)[-count - 1 :]
            pairs += zip(nearest.tolist(), cosines[nearest].clip(min=0).tolist(), strict=True)
        found[row] = defaultdict(float)
        for other, cosine in pairs:
            found[row][other] += cosine * (other != row)
    return found


def _communities(links: _Links) -> list[list[int]]:
    """By label propagation. The largest comes first, and in each, its best linked text."""
    group_of = {row: row for row in links}
    for _ in range(_ROUNDS):
        for row, own in links.items():
            votes = defaultdict(float, {row: 0.0})
            for other, weight in own.items():
                votes[group_of[other]] += weight
            group_of[row] = max(votes, key=votes.__getitem__)
    groups: dict[int, list[int]] = {}
    for row in sorted(links, key=lambda row: -sum(links[row].values())):
        groups.setdefault(group_of[row], []).append(row)
    return sorted(groups.values(), key=len, reverse=True)
