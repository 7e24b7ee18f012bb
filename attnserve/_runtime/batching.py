"""The shapes of batches that suit each device."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# An unknown word is spelled in up to `MAX_PIECES` pieces, each with a vector of its own.
_TOKENS_AN_UNKNOWN_WORD = 16
# Where a window's width may not depend on its batch, a short one is padded to a multiple of this.
# Few would otherwise share a call, which costs as much as a short text does.
_SHORT, _STEP = 64, 4


class Batching(NamedTuple):
    tokens: int  # in one batch, padding included
    call_cost: int  # about what one more call to the session costs, counted in tokens
    buckets: tuple[int, ...] = ()  # if any, the only widths up to the last that are used, ascending
    unknown: int = sys.maxsize  # words in one batch
    pads: bool = True  # or else a batch's windows all have one width

    def width(self, length: int) -> int:
        if not self.pads and length < _SHORT:
            return -(-length // _STEP) * _STEP
        return next((b for b in self.buckets if b >= length), length) if self.buckets else length

    def groups(self, lengths: list[int], unknown: Sequence[int] = ()) -> Iterator[list[int]]:
        """Indices in batches that keep within both budgets and waste little on padding."""
        widths = list(map(self.width, lengths)) if self.buckets or not self.pads else lengths
        group: list[int] = []
        tokens, spelled, unknown = 0, 0, unknown or [0] * len(lengths)
        for index in sorted(range(len(widths)), key=widths.__getitem__):
            padded, spelled = len(group) * widths[index], spelled + unknown[index]
            if group and (
                padded + widths[index] > self.tokens
                or padded - tokens > self.call_cost * self.pads
                or spelled > self.unknown
            ):
                yield group
                group, tokens, spelled = [], 0, unknown[index]
            group.append(index)
            tokens += widths[index]
        if group:
            yield group


def batching_for(device: str, window: int, classes: int, has_base: bool, int8: bool) -> Batching:
    # The largest output has a number for each token and class. It is kept to 8 MB on a CPU,
    # where a batch should stay in the cache and take a few milliseconds, and to 64 MB on a GPU.
    # A base makes each position far dearer, in time and in memory.
    if device == "cpu":
        tokens, call_cost = (512, 8 if int8 else 16) if has_base else (4096, 64)
        # Padding may reorder attention's sums, and rounding to int8 would magnify that last digit.
        return Batching(max(window, min(tokens, 2**21 // classes)), call_cost, pads=not int8)
    # A GPU pays for each call and each new shape, and little for padding.
    buckets = (*(2**power for power in range(4, 16) if 2**power < window), window)
    tokens, call_cost = (16_384, 1024) if has_base else (65_536, 8192)
    tokens = max(window, min(tokens, 2**24 // classes))
    unknown = sys.maxsize if has_base else max(window, tokens // _TOKENS_AN_UNKNOWN_WORD)
    return Batching(tokens, call_cost, buckets, unknown)
