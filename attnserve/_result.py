"""The typed forms of the API's replies."""

from copy import deepcopy
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, slots=True)
class LabelScore:
    """A label with its calibrated probability."""

    label: str
    score: float


@dataclass(frozen=True, slots=True)
class Token:
    """One token, which is `text[start:end]` of the text as sent, counted in code points.

    `attention` is the weight that the model pooled it with, and `contribution` is its signed
    evidence for the result's `target`.
    """

    text: str
    start: int
    end: int
    attention: float
    contribution: float


@dataclass(frozen=True, slots=True)
class Result:
    """The class of one text, and why.

    `bias` plus the tokens' contributions is log p(target) less the mean log p of all labels, or
    less log p(versus) when that is set. `coverage` is the share of tokens that the model knows.
    `version` is a hash of the model file.
    """

    model: str
    version: str
    label: str
    score: float
    scores: list[LabelScore]
    target: str
    bias: float
    coverage: float
    versus: str | None = None
    tokens: list[Token] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The reply that `POST /classify` gives."""
        # Not `asdict`, whose deep copy of each number takes ten times as long as the model.
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: _plain(name, value) for name, value in values if value is not None}


@dataclass(frozen=True, slots=True)
class Phrase:
    """Neighbouring tokens, which are `text[start:end]`, with their contributions added up."""

    text: str
    start: int
    end: int
    contribution: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation(Result):
    """A result in depth. Its `to_dict` is the reply that `POST /explain` gives.

    `occlusion` has, for each token, how far the target's probability falls without it.
    `matrices` has mixed attention's `soft`, `enhancement`, `reduction` and `combined`.
    """

    phrases_for: list[Phrase]
    phrases_against: list[Phrase]
    occlusion: list[float] | None = None
    matrices: dict[str, list[list[float]]] | None = None


_ITEMS = {"scores": LabelScore, "tokens": Token, "phrases_for": Phrase, "phrases_against": Phrase}


def _plain(name: str, value: Any) -> Any:
    if name not in _ITEMS:
        return deepcopy(value) if isinstance(value, list | dict) else value
    keys = _ITEMS[name].__match_args__  # type: ignore[attr-defined]
    return [{key: getattr(item, key) for key in keys} for item in value]


def typed_fields(reply: dict[str, Any]) -> dict[str, Any]:
    lists = {
        name: [kind(**item) for item in reply[name]]
        for name, kind in _ITEMS.items()
        if name in reply
    }
    return reply | lists
