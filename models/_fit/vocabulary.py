"""The vocabulary that a network without a base learns from its rows."""

from collections import Counter
from itertools import compress

import numpy as np

from attnserve._text.vocabulary import (
    FIRST_WORD,
    NOTHING,
    Piece,
    TableRows,
    Vocabulary,
    pair_codes,
    pieces_of,
)
from attnserve.models._fit.rows import Indices, Rows
from attnserve.models._hyperparameters import FromScratch

_BUCKETS_A_PIECE = 3


def left_neighbours(words: TableRows) -> TableRows:
    return np.concatenate([np.array([NOTHING], np.int32), words[:-1]])


def build_vocabulary(rows: Rows, hparams: FromScratch) -> Vocabulary:
    """The commonest words, pieces and pairs that fit. Each that can be read is in two texts."""
    rows, room = rows[np.unique(rows.duplicates)], hparams.table_rows
    seen_in = np.zeros(len(rows.keys), np.int64)
    source = np.zeros(len(rows.keys), np.int64)  # one text that has the key
    for row, keys in enumerate(rows.tokens):
        seen_in[keys] += 1  # a repeated index is added to once
        source[keys] = row

    words = [rows.keys[key] for key in _commonest(seen_in, room // 3)]
    only_words = Vocabulary(words, [], np.zeros(0, np.int64))
    if not hparams.pieces_and_pairs:
        return only_words
    if hparams.even_linear_path:
        pieces, buckets = _hashed_pieces(list(compress(rows.keys, seen_in)), room // 2)
    else:
        pieces, buckets = _common_pieces(rows.keys, seen_in, source, hparams.max_pieces), 0
    word_rows = only_words.word_rows(rows.keys)
    is_number = np.array([False] * FIRST_WORD + [word.isdigit() for word in words])

    codes, filled = np.empty(rows.lengths.sum(), np.int64), 0
    for keys in rows.tokens:
        right = word_rows[keys]
        left = left_neighbours(right)
        # Pairs of numbers could spell out a card or phone number that was typed with spaces.
        safe = ~(is_number[left] & is_number[right])
        in_text = np.unique(pair_codes(left[safe], right[safe], len(words)))
        codes[filled : filled + len(in_text)] = in_text
        filled += len(in_text)
    pairs, pair_seen_in = np.unique(codes[:filled], return_counts=True)
    kept = np.sort(_commonest(pair_seen_in, room - len(words) - len(pieces)))
    npmi = _npmi(pairs, pair_seen_in, FIRST_WORD + len(words))[kept]
    return Vocabulary(words, pieces, pairs[kept], "".join(map(str, npmi.tolist())), buckets)


def _npmi(pairs: Indices, counts: Indices, base: int) -> Indices:
    """Normalised pointwise mutual information, in tenths."""
    joint = counts / (counts.sum() + 1)
    left, right = (np.bincount(side, joint)[side] for side in np.divmod(pairs, base))
    tenths: Indices = (10 * np.log(joint / (left * right)) / -np.log(joint)).astype(np.int64)
    return tenths.clip(0, 9)


def _commonest(seen_in: Indices, limit: int) -> Indices:
    order = np.argsort(-seen_in, kind="stable")[:limit]
    return order[seen_in[order] >= 2]


def _hashed_pieces(keys: list[str], limit: int) -> tuple[list[Piece], int]:
    """The buckets that these words fill, and how many there are.

    So few that a piece which was never seen often finds its bucket filled too.
    """
    distinct = len({piece for key in keys for piece in pieces_of(key, 2**32)})
    buckets = max(1, min(_BUCKETS_A_PIECE * distinct, limit if distinct > limit else 2**32))
    return sorted({piece for key in keys for piece in pieces_of(key, buckets)}), buckets


def _common_pieces(keys: list[str], seen_in: Indices, source: Indices, limit: int) -> list[Piece]:
    """Ranked by the words that share them, since a piece of one word says nothing new."""
    words_with: Counter[Piece] = Counter()
    first_source: dict[Piece, int] = {}
    in_two_texts: set[Piece] = set()
    for key in np.flatnonzero(seen_in):
        pieces, text, repeated = pieces_of(keys[key]), int(source[key]), seen_in[key] >= 2
        words_with.update(pieces)
        in_two_texts.update(
            piece for piece in pieces if repeated or first_source.setdefault(piece, text) != text
        )
    return [piece for piece, _ in words_with.most_common() if piece in in_two_texts][:limit]
