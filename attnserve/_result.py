"""The shape of a result. Python returns these, and the API's schema is made from them."""

from copy import deepcopy
from dataclasses import dataclass, fields
from typing import Any, Literal

# A reply has these even when they are null.
NULLABLE = ("label", "familiarity", "abstain")


@dataclass(frozen=True, slots=True)
class LabelScore:
    """A label with its probability."""

    label: str
    score: float
    """A calibrated probability."""


@dataclass(frozen=True, slots=True)
class Token:
    """A word, a character of an unspaced script, or a sign."""

    text: str
    start: int
    """In Unicode code points of the text as sent. In JavaScript, slice `Array.from(text)`."""
    end: int
    """Exclusive: `text[start:end]` is this `text`."""
    attention: float
    """The weight it was pooled with. Sums to 1; mixed attention can be negative."""
    contribution: float
    """Its signed evidence for `target`."""


@dataclass(frozen=True, slots=True)
class Span:
    """A part of the text."""

    start: int
    """In Unicode code points of the text as sent."""
    end: int
    """Exclusive."""


@dataclass(frozen=True, slots=True)
class Similar:
    """One of your labelled texts that is like the one which was classified."""

    text: str
    """Its first 10,000 characters."""
    label: str | list[str]
    """A list, if a text can have several."""
    similarity: float
    """From 0 to 1: the cosine of the two texts' TF-IDF vectors."""


@dataclass(frozen=True, slots=True)
class Answer:
    """To one of a model's questions. Its fields mean what a result's do."""

    label: str | None
    score: float
    scores: list[LabelScore]
    abstain: Literal["unfamiliar", "unsure"] | None = None
    labels: list[str] | None = None
    value: float | None = None
    answered_by: str | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """The class of one text, and why."""

    model: str
    """The model's name."""
    version: str
    """A hash of the model file's content."""
    label: str | None
    """The answer. For ordered levels it is the median level. It is null only for a question under
    another, if that one's answer has no children."""
    score: float
    """The probability that `label` is right."""
    scores: list[LabelScore]
    """The `top_k` best labels, best first. Under another question, those that belong to its answer,
    which share all the probability."""
    target: str
    """The label that contributions speak for."""
    bias: float
    """`bias + sum(contribution)` is `log p(target) - mean(log p)`, or with `versus`,
    `log p(target) - log p(versus)`. In a multi-label model it is the target's log-odds, less those
    of `versus`."""
    coverage: float
    """The share of tokens that the model knows."""
    versus: str | None = None
    """Only if it was asked for."""
    tokens: list[Token] | None = None
    """Every token, in order, unless `explain` was false."""
    familiarity: float | None = None
    """About the share of held-out texts that look less like the training data than this one.
    Off-topic text is near 0. Null for a model that cannot tell."""
    abstain: Literal["unfamiliar", "unsure"] | None = None
    """Unless it is null, give this text to a person. "unfamiliar" means that it looks off-topic.
    "unsure" means that its `score` is too low, or that a short reply and the message that it
    quotes disagree."""
    labels: list[str] | None = None
    """Only from a multi-label model: every label over its threshold, best first. May be empty."""
    unread: list[Span] | None = None
    """Only if some of the text was passed over: a quoted message, its header, or a greeting above
    the one that was read. Their tokens have no attention and no contribution."""
    value: float | None = None
    """Only of ordered levels: the expected one. Numbers stand for themselves, and names count
    from 0."""
    question: str | None = None
    """Only from a model of several questions: the one that the other fields are about."""
    answers: dict[str, Answer] | None = None
    """Only from a model of several questions: the answer to each, by its name."""
    similar: list[Similar] | None = None
    """Only if they were asked for: the nearest examples, best first. Each shares a word with the
    text, so there may be fewer."""
    id: str | None = None
    """Only from a server, if the request gave one."""
    answered_by: str | None = None
    """Only where a server's LLM answered in the model's place: "model:NAME". `label` is then its
    answer, and `score` is the model's own for that label."""

    def to_dict(self) -> dict[str, Any]:
        """The reply that `POST /classify` gives; or for an `Explanation`, `POST /explain`."""
        return _as_reply(self)

    def _repr_html_(self) -> str:
        """What a notebook shows: the scores, and the text as a heat map."""
        from attnserve._html.heat_map import result_html  # late: it loads the template engine

        answers = {name: answer_in_words(own) for name, own in (self.answers or {}).items()}
        return result_html(self, abstention_in_words(self), answers)


@dataclass(frozen=True, slots=True)
class Phrase:
    """Neighbouring tokens."""

    text: str
    start: int
    """In Unicode code points of the text as sent."""
    end: int
    """Exclusive: `text[start:end]` is this `text`."""
    contribution: float
    """The sum of its tokens' contributions."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation(Result):
    """A result in depth."""

    phrases_for: list[Phrase]
    """Strongest first."""
    phrases_against: list[Phrase]
    """Strongest first."""
    needed_score: float | None = None
    """Only where the model's own rule found the answer too unsure: the score that it needed. Under
    another question, that is the product of both scores."""
    occlusion: list[float] | None = None
    """For each token, how far the target's probability falls without it."""
    matrices: dict[str, list[list[float]]] | None = None
    """Mixed attention's `soft`, `enhancement`, `reduction` and `combined`. Row i has the weights
    that token i gives to each token."""


_ITEMS = {
    "scores": LabelScore,
    "tokens": Token,
    "unread": Span,
    "similar": Similar,
    "phrases_for": Phrase,
    "phrases_against": Phrase,
}


def _as_reply(result: Result | Answer) -> dict[str, Any]:
    # Not `asdict`, whose deep copy of each number takes ten times as long as the model.
    values = ((field.name, getattr(result, field.name)) for field in fields(result))
    return {name: _plain(name, x) for name, x in values if x is not None or name in NULLABLE}


def _plain(name: str, value: Any) -> Any:
    if name == "answers":
        return {question: _as_reply(answer) for question, answer in value.items()}
    if name not in _ITEMS:
        return deepcopy(value) if isinstance(value, list | dict) else value
    keys = _ITEMS[name].__match_args__  # type: ignore[attr-defined]
    return [{key: getattr(item, key) for key in keys} for item in value]


def abstention_in_words(result: Result) -> str | None:
    reason = "it is not sure enough"
    if result.abstain == "unfamiliar":
        reason = f"this text is unlike its training data (familiarity {result.familiarity:.2f})"
    return result.abstain and f"The model abstains, since {reason}. Give it to a person."


def typed_fields(reply: dict[str, Any]) -> dict[str, Any]:
    lists = {
        name: [kind(**item) for item in reply[name]]
        for name, kind in _ITEMS.items()
        if name in reply
    }
    if "answers" not in reply:
        return reply | lists
    answers = {name: Answer(**typed_fields(answer)) for name, answer in reply["answers"].items()}
    return reply | lists | {"answers": answers}


def answer_in_words(answer: Answer | Result) -> str:
    given = ", ".join(filter(None, [answer.label] if answer.labels is None else answer.labels))
    score = f" {answer.score:.1%}" if given and answer.labels is None else ""
    value = "" if answer.value is None else f", expected level {answer.value:.2f}"
    return f"{given or 'none'}{score}{value}" + f" (abstains: {answer.abstain})" * bool(
        answer.abstain
    )
