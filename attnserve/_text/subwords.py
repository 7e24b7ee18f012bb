"""From tokens to the inputs of a pretrained base, which reads subwords of its own.

Tokens stay our words and characters. Each is given the range of subwords that overlap it, and the
network pools their states. A window with more subwords than the base has positions is read in
several segments, so windows depend on the number of tokens alone, as for any other model.
"""

import base64
import json
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._text.markup import unescaped
from attnserve._text.tokenizer import Tokens, unpointed
from attnserve._text.windows import Inputs, Window, window_spans

Integers = NDArray[np.integer[Any]]

# These bound a window's cost. The rest of a longer token is not read, and it counts as unknown.
_MAX_CHARACTERS_IN_A_TOKEN, _MAX_SUBWORDS_IN_A_TOKEN = 256, 32
_MAX_NPMI = 9


class _Codes(NamedTuple):
    ids: Integers  # [subwords] all segments, each between its markers, such as [CLS] and [SEP]
    ranges: Integers  # [tokens, 2] where each token's subwords start and end among those
    offset: int  # how many tokens of the text come before the window


class SubwordInputs:
    def __init__(
        self, definition: str, unknown_id: int | None, window: int, segment: int, prefix: str = ""
    ) -> None:
        """`definition` is a tokenizer.json. `segment` is the most that the base reads at once.

        Each segment starts with the `prefix`, which like a marker belongs to no token.
        """
        from tokenizers import Tokenizer  # late: a model trained from scratch needs none of it

        self._definition, self._unknown_id, self.prefix = definition, unknown_id, prefix
        self._window, self.longest = window, segment
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # so that a typed "[SEP]" is text
        marked = self._tokenizer.encode("a")
        own = [place for place, text in enumerate(marked.sequence_ids) if text is not None]
        prompt = self._tokenizer.encode(prefix.rstrip(), add_special_tokens=False).ids
        self._opening = np.array(marked.ids[: own[0]] + prompt, np.int32)
        self._closing = np.array(marked.ids[own[-1] + 1 :], np.int32)

    def windows(self, tokens: Tokens) -> Iterable[Window]:
        spans = window_spans(len(tokens.texts), self._window)
        return (self.window(tokens.part(start, end), offset=start) for start, end in spans)

    def window(self, tokens: Tokens, before: str | None = None, offset: int = 0) -> Window:
        ids, ranges, unknown = self._subwords(tokens)
        markers = len(self._opening) + len(self._closing)
        room = self.longest - markers
        segments = [
            part
            for start in range(0, max(1, len(ids)), room)
            for part in (self._opening, ids[start : start + room], self._closing)
        ]
        empty = ranges[:, 0] >= ranges[:, 1]
        # Past the markers before each one. An end is exclusive, so its last subword decides.
        ranges += len(self._opening) + markers * ((ranges - np.arange(2)) // room)
        ranges[empty] = 0
        codes = _Codes(np.concatenate(segments), ranges, offset)
        length = self._padded(max(len(codes.ids), len(tokens.texts)))
        return Window(tokens.texts, length, int(np.count_nonzero(unknown | empty)), codes)

    def _subwords(self, tokens: Tokens) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """Their ids; and for each token, its range among them, and whether it is unknown."""
        texts = [unpointed(unescaped(text))[:_MAX_CHARACTERS_IN_A_TOKEN] for text in tokens.texts]
        # Any gap is one space: some bases would spend a subword on each blank or line break.
        gaps = [False, *(tokens.spans[1:, 0] > tokens.spans[:-1, 1]).tolist()]
        spaced = [" " + text if gap else text for gap, text in zip(gaps, texts, strict=True)]
        sizes = np.array(list(map(len, texts)))
        ends = (sizes + gaps).cumsum()
        encoding = self._tokenizer.encode("".join(spaced), add_special_tokens=False)
        ids = np.array(encoding.ids, np.int32)
        offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)

        owners = ends.searchsorted(offsets[:, 0], "right").clip(max=len(texts) - 1)
        kept = np.arange(len(ids)) - owners.searchsorted(owners) < _MAX_SUBWORDS_IN_A_TOKEN
        unknown = sizes == _MAX_CHARACTERS_IN_A_TOKEN
        unknown[owners[~kept]] = True
        ids, offsets = ids[kept], offsets[kept]
        first = offsets[:, 1].searchsorted(ends - sizes, "right")
        last = offsets[:, 0].searchsorted(ends)
        lost = np.flatnonzero(ids == self._unknown_id)
        unknown |= lost.searchsorted(last) > lost.searchsorted(first)
        return ids, np.stack([first, last], 1), unknown

    def _padded(self, length: int) -> int:
        """Beyond one segment, only whole ones."""
        return length if length <= self.longest else -(-length // self.longest) * self.longest

    def inputs(self, windows: Sequence[Window], width: int) -> Inputs:
        width = self._padded(width)
        ids, mask = np.zeros((2, len(windows), width), np.int32)
        lengths = np.array([len(window.tokens) for window in windows], np.int32)
        ranges = np.zeros((len(windows), lengths.max(), 2), np.int32)
        for row, (_, _, _, codes) in enumerate(windows):
            ids[row, : len(codes.ids)] = codes.ids
            mask[row, : len(codes.ids)] = 1
            ranges[row, : len(codes.ranges)] = codes.ranges
        mask[:, :: self.longest] = 1  # a segment of padding alone would have nothing to attend to
        shape = (len(windows), -1, min(width, self.longest))
        return {
            "subwords": ids.reshape(shape),
            "subword_mask": mask.reshape(shape),
            "ranges": ranges,
            "lengths": lengths,
            "offsets": np.array([window.codes.offset for window in windows], np.int32),
        }

    def npmi(self, tokens: Tokens) -> list[int]:
        """Characters that share a subword are one word."""
        npmi: list[int] = []
        for window in self.windows(tokens):
            starts, ends = window.codes.ranges.T
            shared = (starts[1:] < ends[:-1]) & (ends[1:] > 0)
            npmi += [*(_MAX_NPMI * shared).tolist(), 0]
        return npmi[:-1]

    def common_words(self) -> list[str]:
        # Vocabularies list reserved entries and single characters first, then the commonest words.
        entries = map(self._tokenizer.id_to_token, range(5000))
        words = (entry.lstrip("▁Ġ") for entry in entries if entry)
        return [word for word in words if len(word) > 1 and word.isalpha()][:200]

    @cached_property
    def _packed(self) -> str:
        return base64.b64encode(zlib.compress(self._definition.encode())).decode()

    def to_json(self) -> dict[str, Any]:
        settings = {"unknown_id": self._unknown_id, "segment": self.longest, "prefix": self.prefix}
        return {"tokenizer": self._packed, **settings}

    @classmethod
    def from_json(cls, stored: dict[str, Any], window: int) -> Self:
        definition = zlib.decompress(base64.b64decode(stored["tokenizer"])).decode()
        return cls(definition, stored["unknown_id"], window, stored["segment"], stored["prefix"])


def without_typed_markers(definition: str) -> str:
    """A SentencePiece vocabulary finds "</s>" in a text like any other subword. This stops it."""
    content = json.loads(definition)
    if content["model"]["type"] != "Unigram":
        return definition
    markers = {token["content"] for token in content["added_tokens"] if token["special"]}
    content["added_tokens"] = [token for token in content["added_tokens"] if not token["special"]]
    for entry in content["model"]["vocab"]:
        if entry[0] in markers:
            entry[0] = "\0" + entry[0]  # no token holds a control character
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))
