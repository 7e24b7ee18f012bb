"""A text with each token shaded by its contribution, cut to a size that a page can hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from attnserve._html.rendering import render

_MAX_TOKENS, _MAX_CHARACTERS = 1500, 15_000


class Cell(NamedTuple):
    gap: str  # what stands before the token
    text: str
    contribution: float
    strength: float  # the contribution over the text's largest: from -1 to 1


class HeatMap(NamedTuple):
    cells: list[Cell]
    left_out: int  # tokens


def heat_map(tokens: Sequence[Any], text: str | None = None) -> HeatMap:
    """Of a result's `tokens`. Without the text, a space stands for each gap between them."""
    scale = max((abs(token.contribution) for token in tokens), default=0.0) or 1.0
    cells, end = [], 0
    for token in tokens[:_MAX_TOKENS]:
        if token.end > _MAX_CHARACTERS:
            break
        gap = " " * (token.start > end) if text is None else text[end : token.start]
        cells.append(Cell(gap, token.text, token.contribution, token.contribution / scale))
        end = token.end
    return HeatMap(cells, len(tokens) - len(cells))


def result_html(
    result: Any, abstention: str | None = None, answers: dict[str, str] | None = None
) -> str:
    """A `Result` as a fragment that needs no script, style sheet or particular background."""
    heat = heat_map(result.tokens or [])
    shown = {"abstention": abstention, "answers": answers or {}, "heat": heat}
    return render("_html/result.html", result=result, **shown)
