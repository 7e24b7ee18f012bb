"""The tokeniser's rules for plain ASCII words, on arrays, at a fraction of a regex's cost."""

from string import ascii_letters, digits, punctuation, whitespace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# Kinds of character. Those of words come last.
_SPACE, _OTHER, _SIGN, _APOSTROPHE, _JOINER, _COLON, _SLASH, _DIGIT, _W, _LETTER = range(10)
_KIND_OF = {
    **dict.fromkeys(whitespace, _SPACE),
    **dict.fromkeys(punctuation, _SIGN),
    **dict.fromkeys(".,-", _JOINER),
    **dict.fromkeys(digits, _DIGIT),
    **dict.fromkeys(ascii_letters, _LETTER),
    **{"'": _APOSTROPHE, ":": _COLON, "/": _SLASH, "w": _W, "W": _W, "@": _OTHER},
}
_KINDS = np.array([_KIND_OF.get(chr(code), _OTHER) for code in range(129)], np.uint8)
# By two neighbouring kinds: signs of other scripts, addresses, grouped digits and links.
_NEEDS_RULES = np.zeros((16, 16), bool)
_NEEDS_RULES[_OTHER] = _NEEDS_RULES[[_DIGIT, _W], _JOINER] = _NEEDS_RULES[_COLON, _SLASH] = True


class Edges(NamedTuple):
    """Each is [characters + 1]."""

    starts: Mask  # a plain token starts here
    ends: Mask  # a plain token ends before here
    left_over: Mask  # in, or just after, a run between spaces that needs the full rules


def plain_edges(codes: NDArray[np.uint32]) -> Edges:
    """`codes` are a text's code points, with a space added at each end."""
    kinds = _KINDS.take(codes, mode="clip")
    spaces = np.flatnonzero(kinds == _SPACE)
    signs = np.flatnonzero(_NEEDS_RULES.take(kinds[:-1] << 4 | kinds[1:]))
    runs = np.zeros(len(spaces) - 1, bool)
    runs[spaces.searchsorted(signs) - 1] = True
    left_over = runs.repeat(np.diff(spaces))
    kinds[1:][left_over] = _SPACE

    visible, in_word = kinds != _SPACE, kinds >= _DIGIT
    in_word[1:-1] |= (kinds[1:-1] == _APOSTROPHE) & in_word[:-2] & in_word[2:]
    cut = ~(in_word[:-1] & in_word[1:])
    return Edges(cut & visible[1:], cut & visible[:-1], left_over)
