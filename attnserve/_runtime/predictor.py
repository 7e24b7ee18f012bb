"""An opened model file, which runs windows of tokens through its graph."""

import copy
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, repeat
from pathlib import Path
from string import punctuation
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from attnserve._errors import AttnserveError, first_line
from attnserve._runtime.batching import batching_for
from attnserve._runtime.card import Card
from attnserve._runtime.familiarity import SIGNAL_OUTPUTS, TAUGHT_OUTPUTS
from attnserve._runtime.familiarity import Floats as Floats
from attnserve._runtime.migration import migrated_vocabulary
from attnserve._runtime.model_file import (
    CARD_KEY,
    CHECKSUM_SIZE,
    SUBWORDS_KEY,
    SUMMARIES_KEY,
    VOCABULARY_KEY,
    as_stored,
    check_whole,
    of_head,
)
from attnserve._runtime.session import Runtime, open_session
from attnserve._text.inputs import VocabularyInputs
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens, tokenize
from attnserve._text.vocabulary import MAX_PIECES, Vocabulary
from attnserve._text.windows import InputBuilder, Inputs, Window

OUTPUTS = ["logits", "weight", "attention", "contributions"]  # of each head
EXPLAIN = "explain"  # its optional input, which if false spares the work of the last of those
_FUNCTION_WORDS = 64


class WindowOutput(NamedTuple):
    """Views of a whole batch's outputs: T counts padding, and whoever keeps one should copy it.

    A head has one attention or, with several labels a text, one for each label.
    """

    logits: Floats  # [all heads' labels] calibrated. With one label a text, centred on 0.
    weights: Floats  # [all heads' attentions] the log of the window's claim on its text
    # These two are of the head that is explained, and empty if none is.
    attention: Floats  # [T], or [T, labels]
    contributions: Floats  # [T, labels]
    signals: tuple[float, ...]  # of familiarity, in the order of `Predictor.signals`
    pooled: tuple[Floats, ...]  # each head's vector, from a predictor that is `pooling`


class Predictor:
    def __init__(self, content: bytes, source: Path, runtime: Runtime) -> None:
        check_whole(content, source)
        try:
            opened = open_session(content, runtime)
            self.session, self.device, self.device_reason, self._content, self.precision = opened
            metadata = self.session.get_modelmeta().custom_metadata_map
            self.card = Card.from_json(json.loads(metadata[CARD_KEY]), source)
            self.can_be_taught = SUMMARIES_KEY in metadata
            self.window = self.card.architecture.window
            self.builder = _input_builder(metadata, self.window)
            shape = self.builder.longest, self.card.label_count, bool(self.card.base)
            self.batching = batching_for(self.device, *shape, self.precision == "int8")
        except AttnserveError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            message = f"{source} cannot be opened: {first_line(error)}"
            raise AttnserveError(message, "bad_model_file") from error
        given = {output.name for output in self.session.get_outputs()}
        heads = range(len(self.card.heads))
        self.signals = [(i, x) for i in heads for x in SIGNAL_OUTPUTS if of_head(x, i) in given]
        self.signals += [
            (i, x) for i in heads for x in TAUGHT_OUTPUTS if self.card.heads[i].taught_scope
        ]
        self._pooled: list[str] = []
        self._always = [of_head(name, head) for name in OUTPUTS[:2] for head in heads]
        self._always += [of_head(name, head) for head, name in self.signals]
        self._inputs = [wanted.name for wanted in self.session.get_inputs()]
        self._flags = [flag.name for flag in self.session.get_overridable_initializers()]
        self.pace = 0.0  # in seconds a token. Warming gives the first, and a server keeps it up.
        self.source, self.runtime = source, runtime
        self.name, self.version = source.stem, content[-CHECKSUM_SIZE:][:12].decode()

    @property
    def content(self) -> bytes:
        return as_stored(self._content, self.precision)

    def pooling(self) -> Self:
        """The same model, whose outputs also have the vectors that the heads classify."""
        same = copy.copy(self)
        same._pooled = [of_head("pooled", head) for head in range(len(self.card.heads))]
        return same

    @cached_property
    def bias(self) -> list[float]:
        """Of all heads' labels."""
        names = [of_head("bias", head) for head in range(len(self.card.heads))]
        biases = self.session.run(names, self.inputs(self.windows("a")))
        return list(self._calibrated(biases).tolist())

    @cached_property
    def attention_of(self) -> list[int]:
        """For each of all heads' labels, its place among a window's `weights`."""
        questions = [head.question for head in self.card.heads]
        starts_one = (
            x.multi_label or not label for x in questions for label in range(len(x.labels))
        )
        return [count - 1 for count in accumulate(map(int, starts_one))]

    @cached_property
    def function_words(self) -> frozenset[str]:
        """Punctuation and the model's commonest words, which in any language are mostly those."""
        return frozenset([*punctuation, *self.builder.common_words()[:_FUNCTION_WORDS]])

    def tokenize(self, text: str) -> Tokens:
        return tokenize(text, self.card.rules)

    def windows(self, text: str) -> list[Window]:
        return list(self.builder.windows(self.tokenize(text)))

    def inputs(self, windows: Sequence[Window]) -> Inputs:
        width = self.batching.width(max([window.length for window in windows]))
        built = self.builder.inputs(windows, width)
        if self.batching.buckets and "ranges" in built:  # or its tokens would come in any number
            missing = min(width, self.window) - built["ranges"].shape[1]
            built["ranges"] = np.pad(built["ranges"], [(0, 0), (0, missing), (0, 0)])
        return {name: built[name] for name in self._inputs}

    def warm(self, width: int) -> None:
        """Run the largest batch of this width, and take its pace."""
        tokens = self.tokenize("a " * min(width, self.window))
        shorter = (self.builder.window(tokens.part(0, n)) for n in range(len(tokens.texts), 0, -1))
        window = next(x for x in shorter if x.length <= width or len(x.tokens) == 1)
        started, inputs = perf_counter(), self.inputs([window] * (self.batching.tokens // width))
        if self.batching.buckets and "pieces" in inputs:
            inputs["pieces"] = np.zeros((1 + self.batching.unknown, MAX_PIECES), np.int32)
        self.session.run(OUTPUTS, inputs | self._explaining(0))
        self.pace = (perf_counter() - started) / self.batching.tokens

    def run_batch(self, windows: Sequence[Window], explain: int | None = 0) -> list[WindowOutput]:
        """`explain` is the index of a head."""
        heads, always = len(self.card.heads), len(self._always)
        names = [] if explain is None else [of_head(name, explain) for name in OUTPUTS[2:]]
        inputs = self.inputs(windows) | self._explaining(explain)
        found = self.session.run(self._always + self._pooled + names, inputs)
        vectors, explained = (
            found[always:][: len(self._pooled)],
            found[always + len(self._pooled) :],
        )
        attention, contributions = explained or np.empty((2, len(windows), 0, 0))
        if explain is not None and (scale := self.card.heads[explain].decision.temperature) != 1:
            contributions /= scale
        logits = self._calibrated(found[:heads])
        weights = np.concatenate([x.reshape(len(x), -1) for x in found[heads : 2 * heads]], 1)
        by_window = zip(*[signal.tolist() for signal in found[2 * heads : always]], strict=True)
        signals = by_window if self.signals else repeat(())
        pooled = zip(*vectors, strict=True) if vectors else repeat(())
        return list(map(WindowOutput, logits, weights, attention, contributions, signals, pooled))

    def _explaining(self, head: int | None) -> Inputs:
        wanted = None if head is None else of_head(EXPLAIN, head)
        return {name: np.array(name == wanted) for name in self._flags}

    def _calibrated(self, by_head: list[Floats]) -> Floats:
        """Side by side, with what `calibrate` has added."""
        parts = zip(by_head, [head.decision for head in self.card.heads], strict=True)
        return np.concatenate(
            [x / d.temperature + d.shift if d.temperature != 1 or d.shift else x for x, d in parts],
            -1,
        )

    def batches(self, windows: Sequence[Window]) -> Iterator[list[int]]:
        """Any number of windows, as the indices of those that run together."""
        return self.batching.groups([w.length for w in windows], [w.unknown for w in windows])


def _input_builder(metadata: dict[str, str], window: int) -> InputBuilder:
    stored = migrated_vocabulary(json.loads(metadata.get(SUBWORDS_KEY) or metadata[VOCABULARY_KEY]))
    if SUBWORDS_KEY in metadata:
        return SubwordInputs.from_json(stored, window)
    return VocabularyInputs(Vocabulary.from_json(stored), window)
