"""TF-IDF over many texts, as an inverted index whose look-up costs the same however many."""

import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import Flags, Labels
from attnserve._text.tokenizer import PLACEHOLDERS, Cache, is_unspaced, key_of

_MAX_TOKENS, _STEM = 300, 4
# A look-up goes through so many entries of its weightiest terms, and then scores so many texts
# exactly. Where there are no more entries than that, it misses nothing.
_ENTRIES, _TERMS, _CANDIDATES = 4000, 48, 40


def _terms_of_token(token: str) -> tuple[int, ...]:
    """A word and its start, which most of its other forms share. Punctuation has none."""
    key = key_of(token)
    if not (key[0].isalnum() or key in PLACEHOLDERS or not key.isascii()):
        return ()
    names = [key] if is_unspaced(key) or key in PLACEHOLDERS else [key, f"{key[:_STEM]} "]
    return tuple(zlib.crc32(name.encode(errors="replace")) for name in names)


_cached_terms = Cache(_terms_of_token).__getitem__


def _terms(tokens: list[str]) -> Counter[int]:
    """Hashed. In a script without spaces, each pair of characters stands for a word."""
    each = list(map(_cached_terms, tokens[:_MAX_TOKENS]))
    terms = [term for own in each for term in own]
    terms += [(31 * x[0] + y[0]) % 2**32 for x, y in pairwise(each) if len(x) == 1 == len(y)]
    return Counter(terms)


class Index:
    def __init__(self, texts: Iterable[list[str]]) -> None:
        """Of each text's tokens."""
        rows = [np.array([*_terms(x).items()], np.uint32).reshape(-1, 2) for x in texts]
        self._sizes = np.array(list(map(len, rows)))
        self._starts, owners = (
            self._sizes.cumsum() - self._sizes,
            np.arange(len(rows), dtype=np.int32).repeat(self._sizes),
        )
        self._text_terms, repeats = np.concatenate(rows).T.copy()
        self._terms, places, self._counts = np.unique(
            self._text_terms, return_inverse=True, return_counts=True
        )
        self._idf = 1 + np.log((1 + len(rows)) / (1 + self._counts))
        weights = (1 + np.log(repeats)) * self._idf[places]
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
        self._text_weights = weights.astype(np.float32)
        # For each term, the texts that have it, and first those that it weighs most in.
        order = np.lexsort((-self._text_weights, places))
        self._firsts = self._counts.cumsum() - self._counts
        self._owners, self._weights = owners[order], self._text_weights[order]

    def nearest(self, tokens: list[str], count: int, among: Flags) -> list[tuple[int, float]]:
        """Texts with their cosines, the highest first. Only those that share a term."""
        if not ((found := sorted(_terms(tokens).items())) and len(self._terms)):
            return []
        terms, repeats = np.array(found, np.uint32).T
        places = self._terms.searchsorted(terms).clip(max=len(self._terms) - 1)
        known = self._terms[places] == terms
        idf = np.where(known, self._idf[places], 1 + np.log(1 + len(self._sizes)))
        weights = (1 + np.log(repeats)) * idf
        weights /= np.sqrt(weights @ weights)
        if not len(texts := self._candidates(places[known], weights[known], among, count)):
            return []
        entries, firsts = _ranges(self._starts[texts], self._sizes[texts])
        own = self._text_terms[entries]
        same = terms.searchsorted(own).clip(max=len(terms) - 1)
        cosines = np.add.reduceat(
            weights[same] * (terms[same] == own) * self._text_weights[entries], firsts
        )
        best = np.argsort(-cosines, kind="stable")[:count]
        return list(zip(texts[best].tolist(), cosines[best].clip(max=1).tolist(), strict=True))

    def _candidates(self, places: Labels, weights: Floats, among: Flags, count: int) -> Labels:
        """In the order of the file. Common terms share out the entries that rare ones leave."""
        if not len(places):
            return places
        if len(places) > _TERMS:
            heaviest = weights.argpartition(-_TERMS)[-_TERMS:]
            places, weights = places[heaviest], weights[heaviest]
        ascending = np.sort(sizes := self._counts[places])
        left = _ENTRIES - ascending.cumsum() + ascending
        sizes = sizes.clip(max=(left // np.arange(len(sizes), 0, -1)).max())
        entries, _ = _ranges(self._firsts[places], sizes)
        owners = self._owners[entries]
        sums = np.bincount(owners, self._weights[entries] * weights.repeat(sizes) * among[owners])
        # Of a text's several entries, the one that is written last stands for it.
        numbers, last = np.arange(len(owners)), np.empty(len(sums), np.int32)
        last[owners] = numbers
        texts = owners[(last[owners] == numbers) & among[owners]]
        if len(texts) > (wanted := _CANDIDATES + count):
            texts = texts[sums[texts].argpartition(-wanted)[-wanted:]]
        return np.sort(texts).astype(np.int64)


def _ranges(starts: NDArray[Any], sizes: NDArray[Any]) -> tuple[Labels, Labels]:
    """The numbers of several ranges, end to end, and where each range begins among them."""
    firsts = (ends := sizes.cumsum()) - sizes
    return np.arange(ends[-1]) + (starts - firsts).repeat(sizes), firsts
