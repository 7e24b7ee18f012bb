"""Tokenised texts in flat arrays, and the vocabulary that is learned from them."""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import NDArray

from attnserve._text.tokenizer import token_keys
from attnserve._text.vocabulary import FIRST_WORD, NOTHING, Rows, Vocabulary, pair_codes, pieces_of
from attnserve.models._hyperparameters import Hyperparameters

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Corpus:
    keys: list[str]  # each distinct look-up key, once
    tokens: Rows  # an index into `keys` for each token of each text
    bounds: Indices  # text i is tokens[bounds[i] : bounds[i + 1]]

    @classmethod
    def of(cls, texts: Iterable[str], longest: int = sys.maxsize) -> Self:
        """A text of more than `longest` tokens loses its middle, which bounds a step's memory."""
        index: defaultdict[str, int] = defaultdict(count().__next__)
        tokens, bounds = array("i"), [0]
        for text in texts:
            keys = token_keys(text)
            if len(keys) > longest:
                del keys[longest // 2 : len(keys) - (longest + 1) // 2]
            tokens.extend(map(index.__getitem__, keys))
            bounds.append(len(tokens))
        return cls(list(index), np.frombuffer(tokens, np.int32), np.array(bounds))

    def extended(self, texts: Iterable[str]) -> Self:
        more = self.of(texts)
        index = {key: place for place, key in enumerate(dict.fromkeys(self.keys + more.keys))}
        tokens = np.array([index[key] for key in more.keys], np.int32)[more.tokens]
        bounds = np.r_[self.bounds, self.bounds[-1] + more.bounds[1:]]
        return type(self)(list(index), np.r_[self.tokens, tokens], bounds)

    @property
    def lengths(self) -> Indices:
        return np.diff(self.bounds)

    def text(self, index: int) -> Rows:
        return self.tokens[self.bounds[index] : self.bounds[index + 1]]

    def twins(self) -> Indices:
        """For each text, the first one that reads the same to a model."""
        first: dict[bytes, int] = {}
        texts = range(len(self.bounds) - 1)
        return np.array([first.setdefault(self.text(text).tobytes(), text) for text in texts])


def left_neighbours(words: Rows) -> Rows:
    return np.concatenate([np.array([NOTHING], np.int32), words[:-1]])


def build_vocabulary(corpus: Corpus, texts: Indices, hparams: Hyperparameters) -> Vocabulary:
    """The commonest words, pieces and pairs that fit the table. Each is in two different texts."""
    rows = hparams.table_rows
    distinct = texts[np.unique(corpus.twins()[texts], return_index=True)[1]]
    seen_in = np.zeros(len(corpus.keys), np.int64)
    source = np.zeros(len(corpus.keys), np.int64)  # one text that has the key
    for text in distinct:
        keys = corpus.text(text)
        seen_in[keys] += 1  # a repeated index is added to once
        source[keys] = text

    words = [corpus.keys[key] for key in _commonest(seen_in, rows // 3)]
    only_words = Vocabulary(words, [], np.zeros(0, np.int64))
    if not hparams.pieces_and_pairs:
        return only_words
    pieces = _common_pieces(corpus.keys, seen_in, source, hparams.most_pieces)
    word_rows = only_words.word_rows(corpus.keys)
    is_number = np.array([False] * FIRST_WORD + [word.isdigit() for word in words])

    codes, filled = np.empty(corpus.lengths[distinct].sum(), np.int64), 0
    for text in distinct:
        right = word_rows[corpus.text(text)]
        left = left_neighbours(right)
        # Pairs of numbers could spell out a card or phone number that was typed with spaces.
        safe = ~(is_number[left] & is_number[right])
        in_text = np.unique(pair_codes(left[safe], right[safe], len(words)))
        codes[filled : filled + len(in_text)] = in_text
        filled += len(in_text)
    pairs, pair_seen_in = np.unique(codes[:filled], return_counts=True)
    kept = np.sort(_commonest(pair_seen_in, rows - len(words) - len(pieces)))
    bonds = _bonds(pairs, pair_seen_in, FIRST_WORD + len(words))[kept]
    return Vocabulary(words, pieces, pairs[kept], "".join(map(str, bonds.tolist())))


def _bonds(pairs: Indices, counts: Indices, base: int) -> Indices:
    """Normalised pointwise mutual information, in tenths."""
    joint = counts / (counts.sum() + 1)
    left, right = (np.bincount(side, joint)[side] for side in np.divmod(pairs, base))
    tenths: Indices = (10 * np.log(joint / (left * right)) / -np.log(joint)).astype(np.int64)
    return tenths.clip(0, 9)


def _commonest(seen_in: Indices, limit: int) -> Indices:
    order = np.argsort(-seen_in, kind="stable")[:limit]
    return order[seen_in[order] >= 2]


def _common_pieces(keys: list[str], seen_in: Indices, source: Indices, limit: int) -> list[str]:
    """Ranked by the words that share them, since a piece of one word says nothing new."""
    words_with: Counter[str] = Counter()
    first_source: dict[str, int] = {}
    in_two_texts: set[str] = set()
    for key in np.flatnonzero(seen_in):
        pieces, text, repeated = pieces_of(keys[key]), int(source[key]), seen_in[key] >= 2
        words_with.update(pieces)
        in_two_texts.update(
            piece for piece in pieces if repeated or first_source.setdefault(piece, text) != text
        )
    return [piece for piece, _ in words_with.most_common() if piece in in_two_texts][:limit]
