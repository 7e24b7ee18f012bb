"""Whether a model has seen some texts, told from one digest of all that it saw.

The texts fall into blocks by their hash. A block's digest is a SimHash (Charikar, 2002): each of
its 256 bits is the majority vote of that bit in its texts' hashes. One text moves it too little to
be recognised, but a few dozen together are.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_BITS, _TEXTS_A_BLOCK, _MAX_BLOCKS = 256, 128, 256
_MIN_Z = 4.4  # which unrelated texts reach once in 200,000 times
_MIN_SHARE = 0.2  # of the texts. Any traffic repeats a few.


def digest_of(texts: Iterable[str]) -> str:
    hashes = _hashes(texts)
    count = min(_MAX_BLOCKS, max(1, -(-len(hashes) // _TEXTS_A_BLOCK)))
    blocks = _blocks(hashes, count)
    # A tie goes to neither bit more often.
    votes = [_votes(hashes[blocks == n]) + np.arange(_BITS) % 2 > 0 for n in range(count)]
    return np.packbits(votes).tobytes().hex()


def has_seen(digest: str | None, seen: int, texts: Iterable[str]) -> bool:
    """Whether a good share of `texts` is among the `seen` many that the digest was made of."""
    if not digest or not len(hashes := _hashes(texts)):
        return False
    signs = 2.0 * np.unpackbits(np.frombuffer(bytes.fromhex(digest), np.uint8)) - 1
    by_block = signs.reshape(-1, _BITS)
    blocks = _blocks(hashes, len(by_block))
    agreement = sum(_votes(hashes[blocks == n]) @ own for n, own in enumerate(by_block))
    of_one_seen = _BITS * np.sqrt(2 / np.pi / max(1, seen / len(by_block)))
    # They may also be a small part of `texts`, and yet most of what was seen.
    share = agreement / of_one_seen / min(len(hashes), seen)
    return bool(agreement / np.sqrt(_BITS * len(hashes)) >= _MIN_Z and share >= _MIN_SHARE)


def _hashes(texts: Iterable[str]) -> NDArray[np.uint8]:
    """[distinct texts, bytes]"""
    plain = (" ".join(text.casefold().split()).encode(errors="replace") for text in texts)
    hashes = {hashlib.sha256(text).digest() for text in plain}
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, _BITS // 8)


def _blocks(hashes: NDArray[np.uint8], count: int) -> NDArray[np.int64]:
    """By all bytes together, so that a block says nothing of any one bit."""
    return np.asarray(np.bitwise_xor.reduce(hashes.view("<u4"), 1).astype(np.int64) % count)


def _votes(hashes: NDArray[np.uint8]) -> NDArray[np.int64]:
    """For each bit, its ones less its zeros."""
    return np.asarray(2 * np.unpackbits(hashes, axis=1).sum(0, np.int64) - len(hashes))
