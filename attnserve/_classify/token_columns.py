"""Explained tokens as columns, and as the rows of a reply."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from attnserve._classify.work import Work
from attnserve._runtime.predictor import Floats
from attnserve._text.tokenizer import Spans

_BLOCK_TOKENS = 2048  # about half a millisecond of work
_ROW = ['{"text":"', "", '","start":', "", ',"end":', ""]
_ROW += [',"attention":', "", ',"contribution":', "", "},"]
# Most offsets are small, and those need not be written anew for each token.
_OFFSETS = np.array(list(map(str, range(8192))), object)


def to_json(value: object) -> bytes:
    """Each float32 has the fewest digits that name it."""
    import orjson  # late, so that the GPU check can train from a checkout without it

    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _items(numbers: Floats | Spans) -> list[str]:
    return to_json(numbers)[1:-1].decode().split(",")


class TokenColumns(NamedTuple):
    texts: list[str]
    spans: Spans
    attention: Floats
    contributions: Floats

    def part(self, start: int, end: int) -> "TokenColumns":
        return TokenColumns._make(column[start:end] for column in self)

    def blocks(self) -> Iterator[tuple[int, "TokenColumns"]]:
        for start in range(0, len(self.texts), _BLOCK_TOKENS):
            yield start, self.part(start, start + _BLOCK_TOKENS)

    def lists(self) -> dict[str, list[Any]]:
        import orjson

        starts, ends = self.spans.T.tolist()
        return {
            "text": self.texts,
            "start": starts,
            "end": ends,
            "attention": orjson.loads(to_json(self.attention)),
            "contribution": orjson.loads(to_json(self.contributions)),
        }

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"text": text, "start": start, "end": end, "attention": paid, "contribution": given}
            for text, start, end, paid, given in zip(*self.lists().values(), strict=True)
        ]

    def json_by_text(self, bounds: list[int]) -> Work[deque[list[bytes]]]:
        """For each text, the parts of its `rows` as JSON, without the brackets."""
        texts: deque[list[bytes]] = deque([[]])
        for start, block in self.blocks():
            inside = slice(*(bisect_right(bounds, start + n) for n in (0, len(block.texts))))
            first, *rest = block._json([end - start for end in bounds[inside]]).split(b"\n")
            texts[-1].append(first)
            texts.extend([part] for part in rest)
            yield None
        return texts

    def _json(self, ends: list[int]) -> bytes:
        """With a line break at each of `ends`. Weaving columns spares a dict for each token."""
        parts, step, spans = _ROW * len(self.texts), len(_ROW), self.spans.ravel()
        edges = _OFFSETS[spans].tolist() if spans.max() < len(_OFFSETS) else _items(spans)
        texts = to_json(" ".join(self.texts))[1:-1].decode().split(" ")
        if len(texts) > len(self.texts):  # only a tag inside a word has a space
            texts = [to_json(text)[1:-1].decode() for text in self.texts]
        parts[1::step] = texts
        parts[3::step], parts[5::step] = edges[::2], edges[1::2]
        parts[7::step], parts[9::step] = _items(self.attention), _items(self.contributions)
        for end in ends:
            parts[end * step - 1] = "}\n"
        return "".join(parts).encode()  # strings are joined faster than bytes
