"""The explained tokens of one window, as columns, and as the rows of a reply."""

from typing import Any, NamedTuple

import numpy as np

from attnserve._runtime.predictor import Floats, Window
from attnserve._text.tokenizer import Spans

_ROW = ['},{"text":"', "", '","start":', "", ',"end":', ""]
_ROW += [',"attention":', "", ',"contribution":', ""]
# Most offsets are small, and those need not be written anew for each token.
_OFFSETS = np.array(list(map(str, range(8192))), object)


def _json(value: str | Floats | Spans) -> bytes:
    """Each float32 has the fewest digits that name it."""
    import orjson  # late, so that the GPU check can train from a checkout without it

    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _items(numbers: Floats | Spans) -> list[str]:
    return _json(numbers.ravel())[1:-1].decode().split(",")


class TokenColumns(NamedTuple):
    window: Window
    spans: Spans
    attention: Floats
    contributions: Floats

    def lists(self) -> dict[str, list[Any]]:
        import orjson

        starts, ends = self.spans.T.tolist()
        return {
            "text": self.window.tokens,
            "start": starts,
            "end": ends,
            "attention": orjson.loads(_json(self.attention.ravel())),
            "contribution": orjson.loads(_json(self.contributions.ravel())),
        }

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"text": text, "start": start, "end": end, "attention": paid, "contribution": given}
            for text, start, end, paid, given in zip(*self.lists().values(), strict=True)
        ]

    def json(self) -> bytes:
        """`rows` without its brackets. Weaving encoded columns spares a dict for each token."""
        parts, step, spans = _ROW * self.window.size, len(_ROW), self.spans.ravel()
        edges = _OFFSETS[spans].tolist() if spans[-1] < len(_OFFSETS) else _items(spans)
        parts[1::step] = _json(self.window.joined)[1:-1].decode().split(" ")
        parts[3::step], parts[5::step] = edges[::2], edges[1::2]
        parts[7::step], parts[9::step] = _items(self.attention), _items(self.contributions)
        parts[0] = '{"text":"'
        parts.append("}")
        return "".join(parts).encode()  # strings are joined faster than bytes
