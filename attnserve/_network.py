"""Runs windows of tokens through a model file's graph."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from attnserve._card import Card
from attnserve._errors import AttnserveError, first_line
from attnserve._model_file import CARD_KEY, SEAL_SIZE, VOCABULARY_KEY, check_whole
from attnserve._session import Device, device_of, open_session
from attnserve._vocabulary import NOTHING, UNKNOWN, Rows, Vocabulary
from attnserve._windows import window_spans

Floats = NDArray[np.floating[Any]]

OUTPUTS = ["logits", "weight", "attention", "contributions"]
BATCH_TOKENS = 4096
# About what one more call to the session costs, counted in tokens.
_MOST_PADDING = 128


class Window(NamedTuple):
    keys: list[str]
    before: str | None  # the key to its left, which its first word pairs with


class WindowOutput(NamedTuple):
    """Rows of a batch's outputs, so T counts padding too."""

    logits: Floats  # [classes] calibrated, and centred on 0
    weight: float  # the log of the window's claim on its text
    attention: Floats  # [T]
    contributions: Floats  # [T, classes]
    known: int  # tokens that are in the vocabulary


class Network:
    def __init__(self, content: bytes, source: Path, device: Device, threads: int) -> None:
        check_whole(content, source)
        try:
            self.session = open_session(content, device, threads)
            metadata = self.session.get_modelmeta().custom_metadata_map
            self.card = Card(**orjson.loads(metadata[CARD_KEY]))
            self.vocabulary = Vocabulary.from_json(orjson.loads(metadata[VOCABULARY_KEY]))
            self.window: int = self.card.architecture["window"]
            self.bias: Floats = self.session.run(["bias"], self.feed([Window([""], None)]))[0]
        except AttnserveError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            message = f"{source} cannot be opened: {first_line(error)}"
            raise AttnserveError(message, "bad_model_file") from error
        self.name = source.stem
        self.version = content[-SEAL_SIZE:][:12].decode()
        self.device = device_of(self.session)

    def windows(self, keys: list[str]) -> list[Window]:
        if len(keys) <= self.window:
            return [Window(keys, None)]
        spans = window_spans(len(keys), self.window)
        return [Window(keys[start:end], keys[start - 1] if start else None) for start, end in spans]

    def run(self, windows: Sequence[Window]) -> list[WindowOutput]:
        """Any number of windows, in batches of similar length. Outputs keep the order given."""
        outputs: dict[int, WindowOutput] = {}
        for group in group_by_length([len(window.keys) for window in windows]):
            batch = [windows[index] for index in group]
            outputs.update(zip(group, self.run_batch(batch), strict=True))
        return [outputs[index] for index in range(len(windows))]

    def run_batch(self, windows: Sequence[Window]) -> list[WindowOutput]:
        feed = self.feed(windows)
        logits, weights, attention, contributions = self.session.run(OUTPUTS, feed)
        known = (feed["words"] > UNKNOWN).sum(1).tolist()
        return list(map(WindowOutput, logits, weights.tolist(), attention, contributions, known))

    def feed(self, windows: Sequence[Window]) -> dict[str, Rows]:
        """The graph's inputs for one batch."""
        lengths = np.array([len(window.keys) for window in windows], np.int32)
        real = np.arange(lengths.max()) < lengths[:, None]  # [W, T]
        keys = list(chain.from_iterable(window.keys for window in windows))
        rows = self.vocabulary.word_rows(keys)

        left = np.empty_like(rows)
        left[1:] = rows[:-1]
        left[lengths.cumsum() - lengths] = [
            NOTHING if window.before is None else self.vocabulary.word_row(window.before)
            for window in windows
        ]

        # Export adds a known word's pieces into its row, so only unknown words are spelled out.
        unknown = np.flatnonzero(rows == UNKNOWN)
        spellings = {"": 0}  # no key is empty: this row of `pieces` serves the known words
        spelling = np.zeros_like(rows)
        spelling[unknown] = [
            spellings.setdefault(keys[place], len(spellings)) for place in unknown.tolist()
        ]

        padded = np.zeros((3, *real.shape), np.int32)
        padded[0][real], padded[1][real] = rows, self.vocabulary.pair_rows(left, rows)
        padded[2][real] = spelling
        return {
            "words": padded[0],
            "pairs": padded[1],
            "spelling": padded[2],
            "pieces": self.vocabulary.piece_rows(list(spellings)),
            "lengths": lengths,
        }


def group_by_length(lengths: list[int]) -> Iterator[list[int]]:
    """Indices in batches that keep within the token budget and waste little on padding."""
    group: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = len(group) * lengths[index]
        if group and (padded + lengths[index] > BATCH_TOKENS or padded - tokens > _MOST_PADDING):
            yield group
            group, tokens = [], 0
        group.append(index)
        tokens += lengths[index]
    if group:
        yield group
