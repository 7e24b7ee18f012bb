"""Which rows of the embedding table stand for a token.

The table holds, in order: a zero row, the unknown word, words, pieces of words, pairs of words.
A model of few rows needs the pieces of its rare words too, and knows pieces only by a short hash.
"""

import zlib
from functools import cache
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._text.tokenizer import PLACEHOLDERS

NOTHING, UNKNOWN, FIRST_WORD = 0, 1, 2

TableRows = NDArray[np.int32]
PairCodes = NDArray[np.int64]
Piece = str | int


def rows_from(codes: list[str], width: int = 0) -> TableRows:
    """[strings, width] from a code point for each row, filled up with `NOTHING`.

    A string is the quickest way from Python to an array. Code points reach 1.1 million, which is
    three times the most words and pieces that training keeps.
    """
    width = width or max([1, *map(len, codes)])
    return np.array(codes, f"U{width}").view(np.int32).reshape(-1, width)


def pieces_of(key: str, buckets: int = 0) -> list[Piece]:
    """The character 3-, 4- and 5-grams of a word with its ends marked, cut to 18 characters.

    With `buckets`, its 2-grams too, and each as the number of its bucket.
    """
    if key in PLACEHOLDERS:
        return []
    marked = f"<{key}>"[:18]
    if not buckets:
        return [marked[piece] for piece in _piece_slices(len(marked), 3, len(marked) - 1)]
    # Four bytes a character, so that one encoding serves every piece.
    content, slices = (
        marked.encode("utf-32-le", "surrogatepass"),
        _piece_slices(len(marked), 2, 5, 4),
    )
    return [zlib.crc32(content[piece]) % buckets for piece in slices]


@cache
def _piece_slices(length: int, least: int, most: int, width: int = 1) -> list[slice]:
    spans = (
        (x, x + size) for size in range(least, min(5, most) + 1) for x in range(length - size + 1)
    )
    return [slice(width * start, width * end) for start, end in spans]


MAX_PIECES = len(pieces_of("a" * 100, buckets=1))


def pair_codes(left: TableRows, right: TableRows, word_count: int) -> PairCodes:
    """One number for each pair of word rows. `NOTHING` stands left of a text's first word."""
    return left.astype(np.int64) * (FIRST_WORD + word_count) + right


class Vocabulary:
    def __init__(
        self,
        words: list[str],
        pieces: list[Piece],
        pairs: PairCodes,
        npmi: str = "",
        buckets: int = 0,
    ) -> None:
        """`npmi` has a digit for each pair: normalised pointwise mutual information, in tenths."""
        self.words, self.pieces, self.pairs, self._npmi = words, pieces, pairs, npmi
        self.buckets = buckets
        self.first_piece = FIRST_WORD + len(words)
        self.first_pair = self.first_piece + len(pieces)
        self.size = self.first_pair + len(pairs)
        self.row_of_word = {word: row for row, word in enumerate(words, FIRST_WORD)}
        self._piece_codes = {piece: chr(row) for row, piece in enumerate(pieces, self.first_piece)}
        # The sentinel gives a code beyond the last pair something to be compared with.
        self._sorted_pairs = np.append(pairs, np.iinfo(np.int64).max)

    def word_rows(self, keys: list[str]) -> TableRows:
        return np.fromiter(map(self.row_of_word.get, keys, repeat(UNKNOWN)), np.int32, len(keys))

    def spelling(self, key: str) -> str:
        """The rows of its known pieces, as code points."""
        return "".join(map(self._piece_codes.get, pieces_of(key, self.buckets), repeat("")))

    def piece_rows(self, keys: list[str]) -> TableRows:
        """[keys, most pieces]"""
        return rows_from(list(map(self.spelling, keys)))

    def pair_rows(self, left: TableRows, right: TableRows) -> TableRows:
        """`NOTHING` where the two are not a known pair."""
        codes = pair_codes(left, right, len(self.words))
        places = self._sorted_pairs.searchsorted(codes).astype(np.int32)
        rows: TableRows = (places + self.first_pair) * (self._sorted_pairs.take(places) == codes)
        return rows

    def npmi(self, keys: list[str]) -> list[int]:
        """From 0 to 9, how strongly each key belongs with the next. Only phrases use this."""
        rows = self.word_rows(keys)
        pairs = self.pair_rows(rows[:-1], rows[1:]).tolist()
        return [int(self._npmi[pair - self.first_pair]) if pair else 0 for pair in pairs]

    def to_json(self) -> dict[str, Any]:
        # Gaps between sorted codes take a third of the digits that the codes would.
        gaps = np.diff(self.pairs, prepend=0).tolist()
        pieces = {"pieces": self.pieces, "buckets": self.buckets}
        return {"words": self.words, **pieces, "pair_gaps": gaps, "npmi": self._npmi}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        pairs = np.cumsum(np.array(stored["pair_gaps"], np.int64))
        return cls(stored["words"], stored["pieces"], pairs, stored["npmi"], stored["buckets"])
