"""Runs windows of tokens through a model file's graph."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from attnserve._errors import AttnserveError, first_line
from attnserve._runtime.batching import batching_for
from attnserve._runtime.card import Card
from attnserve._runtime.model_file import CARD_KEY, SEAL_SIZE, VOCABULARY_KEY, check_whole
from attnserve._runtime.session import Runtime, open_session
from attnserve._text.tokenizer import key_of
from attnserve._text.vocabulary import NOTHING, UNKNOWN, Rows, Vocabulary, rows_from
from attnserve._text.windows import window_spans

Floats = NDArray[np.floating[Any]]

OUTPUTS = ["logits", "weight", "attention", "contributions"]
_NOTHING, _UNKNOWN = chr(NOTHING), chr(UNKNOWN)


class Window(NamedTuple):
    """Whole strings, not objects for each token, keep waiting work small."""

    joined: str  # its tokens, with spaces, which no token holds
    size: int
    rows: str  # as code points: that of the token to its left, to pair with, and then its own
    unknown: list[str]  # the spelling of each unknown token, in order

    @property
    def tokens(self) -> list[str]:
        return self.joined.split(" ")

    def without(self, place: int) -> "Window":
        """Less one token, with nothing looked up or spelled again."""
        tokens, unknown = self.tokens, self.unknown.copy()
        del tokens[place]
        head, gone, tail = self.rows[: place + 1], self.rows[place + 1], self.rows[place + 2 :]
        if gone == _UNKNOWN:
            del unknown[head.count(_UNKNOWN, 1)]
        return Window(" ".join(tokens), len(tokens), head + tail, unknown)


class WindowOutput(NamedTuple):
    """Rows of a batch's outputs, so T counts padding too."""

    logits: list[float]  # [classes] calibrated, and centred on 0
    weight: float  # the log of the window's claim on its text
    attention: Floats  # [T]
    contributions: Floats  # [T, classes]


class Predictor:
    def __init__(self, content: bytes, source: Path, runtime: Runtime) -> None:
        check_whole(content, source)
        try:
            self.session, self.device, self.device_reason = open_session(content, runtime)
            metadata = self.session.get_modelmeta().custom_metadata_map
            self.card = Card(**json.loads(metadata[CARD_KEY]))
            self.vocabulary = Vocabulary.from_json(json.loads(metadata[VOCABULARY_KEY]))
            self.window: int = self.card.architecture["window"]
            self.batching = batching_for(self.device, self.window, len(self.card.labels))
        except AttnserveError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            message = f"{source} cannot be opened: {first_line(error)}"
            raise AttnserveError(message, "bad_model_file") from error
        self.source, self.name = source, source.stem
        self.version = content[-SEAL_SIZE:][:12].decode()

    @cached_property
    def bias(self) -> list[float]:
        [bias] = self.session.run(["bias"], self.feed([self.window_of([""])]))
        return list(bias.tolist())

    def window_of(self, tokens: list[str], before: str | None = None) -> Window:
        codes = self.vocabulary.row_codes
        rows, unknown, place = "".join(itemgetter(*tokens)(codes)), [], -1
        while (place := rows.find(_UNKNOWN, place + 1)) >= 0:
            unknown.append(self.vocabulary.spelling(key_of(tokens[place])))
        left = _NOTHING if before is None else codes[before]
        return Window(" ".join(tokens), len(tokens), left + rows, unknown)

    def windows(self, tokens: list[str]) -> Iterable[Window]:
        if len(tokens) <= self.window:
            return [self.window_of(tokens)]
        return (
            self.window_of(tokens[start:end], tokens[start - 1] if start else None)
            for start, end in window_spans(len(tokens), self.window)
        )

    def run(self, windows: Sequence[Window]) -> list[WindowOutput]:
        """Any number of windows, in batches of similar length. Outputs keep the order given."""
        outputs: dict[int, WindowOutput] = {}
        for group in self.batching.groups([window.size for window in windows]):
            batch = [windows[index] for index in group]
            outputs.update(zip(group, self.run_batch(batch), strict=True))
        return [outputs[index] for index in range(len(windows))]

    def run_batch(self, windows: Sequence[Window]) -> list[WindowOutput]:
        logits, weights, attention, contributions = self.session.run(OUTPUTS, self.feed(windows))
        return list(map(WindowOutput, logits.tolist(), weights.tolist(), attention, contributions))

    def feed(self, windows: Sequence[Window]) -> dict[str, Rows]:
        """The graph's inputs for one batch."""
        lengths = [window.size for window in windows]
        width = self.batching.width(max(lengths))
        rows = rows_from([window.rows for window in windows], 1 + width)  # [W, 1 + T]
        words = rows[:, 1:].copy()

        # Export adds a known word's pieces into its row, so only unknown words are spelled out.
        spellings = {"": 0}  # this row of `pieces` serves the known words
        spelling = np.zeros(words.shape, np.int32)
        spelling[words == UNKNOWN] = [
            spellings.setdefault(word, len(spellings)) for one in windows for word in one.unknown
        ]
        return {
            "words": words,
            "pairs": self.vocabulary.pair_rows(rows[:, :-1], words),
            "spelling": spelling,
            "pieces": rows_from(list(spellings)),
            "lengths": np.array(lengths, np.int32),
        }
