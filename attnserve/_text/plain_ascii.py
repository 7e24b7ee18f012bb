"""The tokeniser's rules for ordinary English prose, on arrays: a third of a regex's cost."""

from itertools import pairwise
from string import ascii_letters, digits, punctuation, whitespace

import numpy as np
from numpy.typing import NDArray

# Each character stands for its kind. Those of words come last in ASCII's order.
_KINDS = {
    **dict.fromkeys(punctuation, "!"),
    **dict.fromkeys(ascii_letters, "a"),
    **dict.fromkeys(digits, "0"),
    **dict.fromkeys(whitespace, " "),
    **dict.fromkeys(".,-", "."),
    **{"w": "w", "W": "w", "'": "'", ":": "#", "/": "/", "@": "\0"},
}
_TO_KINDS = bytes(ord(_KINDS.get(chr(code), "\0")) for code in range(256))
# Signs of a control character or an e-mail address, of grouped digits, and of links.
_NOT_PLAIN = (b"\0", b"0.0", b"#//", b"www.")


def split_plain(text: str) -> tuple[list[str], NDArray[np.int64]] | None:
    """An ASCII text's tokens and their spans, or None if it may need any rule beyond words."""
    shape = b" %b " % text.encode().translate(_TO_KINDS)
    if any(map(shape.__contains__, _NOT_PLAIN)):
        return None
    kinds = np.frombuffer(shape, np.uint8)
    visible, in_word = kinds > ord(" "), kinds >= ord("0")
    in_word[1:-1] |= (kinds[1:-1] == ord("'")) & in_word[:-2] & in_word[2:]
    cut = ~(in_word[:-1] & in_word[1:])  # [characters + 1] before each one, and after the last
    starts, ends = cut & visible[1:], cut & visible[:-1]
    touching = [0, *(starts & ends).nonzero()[0].tolist(), len(text)]
    tokens = " ".join([text[start:end] for start, end in pairwise(touching)]).split()
    spans = np.empty((len(tokens), 2), np.int64)
    spans[:, 0], spans[:, 1] = starts.nonzero()[0], ends.nonzero()[0]
    return tokens, spans
