"""An opened model file, which runs windows of tokens through its graph."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path
from string import punctuation
from time import perf_counter
from typing import NamedTuple

import numpy as np

from attnserve._errors import AttnserveError, first_line
from attnserve._runtime.batching import batching_for
from attnserve._runtime.card import Card
from attnserve._runtime.familiarity import SIGNAL_OUTPUTS
from attnserve._runtime.familiarity import Floats as Floats
from attnserve._runtime.model_file import (
    CARD_KEY,
    CHECKSUM_SIZE,
    SUBWORDS_KEY,
    VOCABULARY_KEY,
    check_whole,
)
from attnserve._runtime.pace import Pace
from attnserve._runtime.session import Runtime, open_session
from attnserve._text.inputs import VocabularyInputs
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens, tokenize
from attnserve._text.vocabulary import MAX_PIECES, Vocabulary
from attnserve._text.windows import InputBuilder, Inputs, Window

OUTPUTS = ["logits", "weight", "attention", "contributions"]
_FUNCTION_WORDS = 64


class WindowOutput(NamedTuple):
    """Views of a whole batch's outputs: T counts padding, and whoever keeps one should copy it.

    A multi-label model attends for each label apart, and so has the last axes in brackets.
    """

    logits: Floats  # [classes] calibrated. Those of a single-label model are centred on 0.
    weight: Floats  # ([classes]) the log of the window's claim on its text
    attention: Floats  # [T(, classes)]
    contributions: Floats  # [T, classes]
    signals: tuple[float, ...]  # of familiarity, in the order of `Predictor.signals`


class Predictor:
    def __init__(self, content: bytes, source: Path, runtime: Runtime) -> None:
        check_whole(content, source)
        try:
            self.session, self.device, self.device_reason = open_session(content, runtime)
            metadata = self.session.get_modelmeta().custom_metadata_map
            self.card = Card.from_json(json.loads(metadata[CARD_KEY]), source)
            self.decision = self.card.decision
            self.window = self.card.architecture.window
            self.builder = _input_builder(metadata, self.window)
            self.batching = batching_for(
                self.device, self.builder.longest, len(self.card.labels), bool(self.card.base)
            )
        except AttnserveError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            message = f"{source} cannot be opened: {first_line(error)}"
            raise AttnserveError(message, "bad_model_file") from error
        given = {output.name for output in self.session.get_outputs()}
        self.signals = [name for name in SIGNAL_OUTPUTS if name in given]
        self._inputs = [wanted.name for wanted in self.session.get_inputs()]
        self._outputs = OUTPUTS + self.signals
        self.pace = Pace()
        self.content, self.source, self.runtime = content, source, runtime
        self.name, self.version = source.stem, content[-CHECKSUM_SIZE:][:12].decode()

    @cached_property
    def bias(self) -> list[float]:
        [bias] = self.session.run(["bias"], self.inputs(self.windows("a")))
        return list((bias / self.decision.temperature + self.decision.shift).tolist())

    @cached_property
    def function_words(self) -> frozenset[str]:
        """Punctuation and the model's commonest words, which in any language are mostly those."""
        return frozenset([*punctuation, *self.builder.common_words()[:_FUNCTION_WORDS]])

    def tokenize(self, text: str) -> Tokens:
        return tokenize(text, self.card.rules)

    def windows(self, text: str) -> list[Window]:
        return list(self.builder.windows(self.tokenize(text)))

    def inputs(self, windows: Sequence[Window]) -> Inputs:
        built = self.builder.inputs(windows, self._width(windows))
        return {name: built[name] for name in self._inputs}

    def _width(self, windows: Sequence[Window]) -> int:
        return self.batching.width(max([window.length for window in windows]))

    def warm(self, width: int) -> None:
        """Run the largest batch of this width."""
        [window] = self.windows("a")
        self.run_batch([window._replace(length=width)] * (self.batching.tokens // width), True)

    def run_batch(self, windows: Sequence[Window], largest: bool = False) -> list[WindowOutput]:
        started, inputs = perf_counter(), self.inputs(windows)
        if largest and "pieces" in inputs:
            inputs["pieces"] = np.zeros((1 + self.batching.unknown, MAX_PIECES), np.int32)
        logits, weight, attention, contributions, *signals = self.session.run(self._outputs, inputs)
        tokens = len(windows) * self._width(windows)
        if 2 * tokens >= self.batching.tokens:  # a queue is worked off in full batches
            self.pace.observe((perf_counter() - started) / tokens)
        if (temperature := self.decision.temperature) != 1 or self.decision.shift:
            logits = logits / temperature + self.decision.shift
            contributions /= temperature
        by_window = zip(*[signal.tolist() for signal in signals], strict=True)
        outputs = logits, weight, attention, contributions, by_window if signals else repeat(())
        return list(map(WindowOutput, *outputs))

    def run(self, windows: Sequence[Window]) -> Iterator[tuple[int, WindowOutput]]:
        """Any number of windows, in batches of similar length: each one's index and output."""
        lengths, unknown = [w.length for w in windows], [w.unknown for w in windows]
        for group in self.batching.groups(lengths, unknown):
            yield from zip(group, self.run_batch([windows[index] for index in group]), strict=True)


def _input_builder(metadata: dict[str, str], window: int) -> InputBuilder:
    if SUBWORDS_KEY in metadata:
        return SubwordInputs.from_json(json.loads(metadata[SUBWORDS_KEY]), window)
    return VocabularyInputs(Vocabulary.from_json(json.loads(metadata[VOCABULARY_KEY])), window)
