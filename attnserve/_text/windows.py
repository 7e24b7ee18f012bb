"""Windows, the parts of a text that a network reads at once, and what makes them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from attnserve._text.tokenizer import Tokens

Inputs = dict[str, NDArray[Any]]


class Window(NamedTuple):
    tokens: list[str]
    length: int  # the positions that the network reads, which batches and queues count
    unknown: int  # how many of its tokens the model does not know
    codes: Any  # what its `InputBuilder` looked up


class InputBuilder(Protocol):
    """How one kind of model turns tokens into its network's inputs."""

    longest: int  # the greatest length of an ordinary window

    def window(self, tokens: Tokens, before: str | None = None, offset: int = 0) -> Window:
        """These tokens as one window. It follows `offset` tokens, the last of which is `before`."""

    def windows(self, tokens: Tokens) -> Iterable[Window]:
        """One text's tokens, each in one window, in order. They depend on that text alone."""

    def inputs(self, windows: Sequence[Window], width: int) -> Inputs:
        """One batch by the graph's input names, padded to a length of `width`."""

    def npmi(self, tokens: Tokens) -> list[int]:
        """From 0 to 9, how strongly each token belongs with the next. Only phrases use this."""

    def common_words(self) -> list[str]:
        """Up to 200 that the model knows, the commonest first."""


def window_spans(length: int, window: int) -> list[tuple[int, int]]:
    """The fewest near-equal spans of at most `window` tokens."""
    count = -(-length // window)
    return list(pairwise(length * part // count for part in range(count + 1)))
