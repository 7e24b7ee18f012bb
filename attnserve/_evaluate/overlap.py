"""Texts that are copies: of each other, or of those that a model has seen.

The second is told from digests of all that it saw. The texts' keys fall into blocks by their hash.
A block's digest is a SimHash (Charikar, 2002): each of its 256 bits is the majority vote of that
bit in its keys' hashes. One text moves it too little to be recognised, but a few dozen are.
"""

import hashlib
import heapq
import unicodedata
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from attnserve._runtime.card import Card, Digests
from attnserve._text.tokenizer import plain_text

_BITS, _TEXTS_A_BLOCK, _MAX_BLOCKS = 256, 128, 256
_FEWEST_IN_A_LESSON = 24
_MIN_Z = 4.4  # which unrelated texts reach once in 200,000 times
_MIN_SHARE = 0.2  # of the texts. Any traffic repeats a few.
_MAX_WORDS = 300  # of a text, whose phrases are looked at
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{So}]|[\p{L}\p{M}\p{N}]+")


def words_of(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation or markup."""
    plain = unicodedata.normalize("NFKC", plain_text(text)).casefold()
    return " ".join(_WORD.findall(plain)) or plain


def first_copies(texts: Iterable[str], labels: Iterable[Hashable]) -> list[int]:
    """The rows that repeat no earlier one's words and label."""
    first: dict[Hashable, int] = {}
    for row, key in enumerate(zip(map(words_of, texts), labels, strict=True)):
        first.setdefault(key, row)
    return list(first.values())


def _phrases_in(words: str) -> str:
    """A MinHash of the runs of three words, which about half of all slight edits leave alone."""
    some = words.encode(errors="replace").split(maxsplit=_MAX_WORDS)[:_MAX_WORDS]
    runs = map(b" ".join, zip(some, some[1:], some[2:], strict=False))
    return str(heapq.nsmallest(3, set(map(zlib.crc32, runs))) or words)


def _keys(texts: Sequence[str], kinds: Iterable[str]) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    words = list(map(words_of, texts))
    keys = {
        "text": (" ".join(text.casefold().split()) for text in texts),  # of formats 2 and 3
        "words": iter(words),
        "phrases": map(_phrases_in, words),
    }
    return ((kind, _hashes(keys[kind])) for kind in kinds)


def digests_of(texts: Sequence[str]) -> Digests:
    return {kind: _digest(hashes) for kind, hashes in _keys(texts, ("words", "phrases"))}


def lesson_digests(texts: Sequence[str], secret: str) -> Digests:
    """The digest of one text would be its hash, so a few are hidden among made-up ones."""
    decoys = (f"{secret} {n} {n}" for n in range(len(texts), _FEWEST_IN_A_LESSON))
    return digests_of([*texts, *decoys])


def has_seen(digests: Digests | None, seen: int, texts: Sequence[str]) -> bool:
    """Whether a good share of `texts` is among the `seen` many that the digests were made of."""
    return _is_in_any([(digests, seen)], texts) if digests else False


def has_learned(card: Card, texts: Sequence[str]) -> bool:
    """In its training, or in a lesson."""
    training = card.training
    return has_seen(training.texts_digest, training.rows, texts) or was_taught(card, texts)


def was_taught(card: Card, texts: Sequence[str]) -> bool:
    lessons = (lesson for head in card.heads for lesson in head.lessons)
    seen = [(x.texts_digest, max(x.rows, _FEWEST_IN_A_LESSON)) for x in lessons if x.texts_digest]
    return bool(seen and texts) and _is_in_any(seen, texts)


def _is_in_any(seen: list[tuple[Digests, int]], texts: Sequence[str]) -> bool:
    distinct = 0
    for kind, hashes in _keys(texts, seen[0][0]):
        # Where a long template gives most texts the same phrases, those prove nothing.
        if len(hashes) > 0.8 * distinct and any(_is_in(x[kind], rows, hashes) for x, rows in seen):
            return True
        distinct = len(hashes)
    return False


def _digest(hashes: NDArray[np.uint8]) -> str:
    count = min(_MAX_BLOCKS, max(1, -(-len(hashes) // _TEXTS_A_BLOCK)))
    blocks = _blocks(hashes, count)
    # A tie goes to neither bit more often.
    votes = [_votes(hashes[blocks == n]) + np.arange(_BITS) % 2 > 0 for n in range(count)]
    return np.packbits(votes).tobytes().hex()


def _is_in(digest: str, seen: int, hashes: NDArray[np.uint8]) -> bool:
    signs = 2.0 * np.unpackbits(np.frombuffer(bytes.fromhex(digest), np.uint8)) - 1
    by_block = signs.reshape(-1, _BITS)
    blocks = _blocks(hashes, len(by_block))
    agreement = sum(_votes(hashes[blocks == n]) @ own for n, own in enumerate(by_block))
    of_one_seen = _BITS * np.sqrt(2 / np.pi / max(1, seen / len(by_block)))
    # They may also be a small part of the texts, and yet most of what was seen.
    share = agreement / of_one_seen / max(1, min(len(hashes), seen))
    return bool(agreement / np.sqrt(_BITS * len(hashes)) >= _MIN_Z and share >= _MIN_SHARE)


def _hashes(keys: Iterable[str]) -> NDArray[np.uint8]:
    """[distinct keys, bytes]"""
    hashes = {hashlib.sha256(key.encode(errors="replace")).digest() for key in keys}
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, _BITS // 8)


def _blocks(hashes: NDArray[np.uint8], count: int) -> NDArray[np.int64]:
    """By all bytes together, so that a block says nothing of any one bit."""
    return np.asarray(np.bitwise_xor.reduce(hashes.view("<u4"), 1).astype(np.int64) % count)


def _votes(hashes: NDArray[np.uint8]) -> NDArray[np.int64]:
    """For each bit, its ones less its zeros."""
    return np.asarray(2 * np.unpackbits(hashes, axis=1).sum(0, np.int64) - len(hashes))
