"""Whether two sets of texts overlap, told from one digest of each whole set.

The digest is a SimHash (Charikar, 2002): each of its 256 bits is the majority vote of that bit in
the hashes of all the texts. So it holds no text's own hash, and sets that share many texts, in any
order and any format, share many bits.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

# Unrelated sets differ in 128 bits, give or take 8. This many is chance once in 200,000 times, and
# is about what a set gives with a quarter of itself.
_MAX_DIFFERING_BITS = 92


def digest_of(texts: Iterable[str]) -> str:
    plain = (" ".join(text.casefold().split()).encode(errors="replace") for text in texts)
    hashes = sorted({hashlib.sha256(text).digest() for text in plain})
    if len(hashes) % 2 == 0:  # one more vote, to break ties
        hashes.append(hashlib.sha256(b"".join(hashes)).digest())
    columns = np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, 32).T  # [bytes, texts]
    votes = [np.unpackbits(column[:, None], axis=1).mean(0) > 0.5 for column in columns]
    return np.packbits(votes).tobytes().hex()


def overlap(first: str, second: str) -> bool:
    return (int(first, 16) ^ int(second, 16)).bit_count() <= _MAX_DIFFERING_BITS
