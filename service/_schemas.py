"""Bodies of requests and replies. Requests are validated with these; all of them feed OpenAPI."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from attnserve._classify.job import MOST_TOP_K, Options
from attnserve._explain.job import MOST_OCCLUDED_TOKENS, MOST_PHRASES, Depth

_DEFAULTS = Options()

# In JSON, 5.0 is the integer 5.
Whole = BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)
TopK = Annotated[int, Field(ge=1, le=MOST_TOP_K), Whole]


def holding(kind: str, default: Any = ..., **checks: Any) -> Any:
    """A field of texts. The schema shows it with the running server's limits."""
    return Field(default, json_schema_extra={"holds": kind}, **checks)


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    model: str | None = Field(None, description="A name from /models. Default: the default model.")
    top_k: TopK = Field(_DEFAULTS.top_k, description="How many `scores`.")
    target: str | None = Field(
        None, description="The label that contributions speak for. Default: the predicted one."
    )
    versus: str | None = Field(None, description="A label to contrast `target` with.")


class _Classify(Question):
    explain: bool = Field(_DEFAULTS.explain, description="Whether the reply has `tokens`.")


class ExplainRequest(Question):
    text: str = holding("text")
    phrases: Annotated[int, Field(ge=1, le=MOST_PHRASES), Whole] = Field(
        Depth().phrases, description="How many a side."
    )
    occlusion: bool = Field(False, description=f"For up to {MOST_OCCLUDED_TOKENS:,} tokens.")
    matrices: bool = Field(False, description="For mixed attention, and a text of one window.")


class OneText(_Classify):
    text: str = holding("text")


class ManyTexts(_Classify):
    texts: list[str] = holding("texts", min_length=1)


class LabelScore(BaseModel):
    label: str
    score: float = Field(description="A calibrated probability.")


class Phrase(BaseModel):
    text: str
    start: int = Field(description="In Unicode code points of the text as sent.")
    end: int = Field(description="Exclusive: `text[start:end]` is this `text`.")
    contribution: float = Field(description="Its signed evidence for `target`.")


class Token(Phrase):
    attention: float = Field(
        description="The weight it was pooled with. Sums to 1; mixed attention can be negative."
    )


class _FromModel(BaseModel):
    model: str
    version: str = Field(description="A hash of the model file's content.")


class Result(_FromModel, LabelScore):
    scores: list[LabelScore] = Field(description="The `top_k` best labels, best first.")
    target: str
    versus: str | SkipJsonSchema[None] = Field(None, description="Present if it was asked for.")
    bias: float = Field(
        description="`bias + sum(contribution)` is `log p(target) - mean(log p)`, or with "
        "`versus`, `log p(target) - log p(versus)`."
    )
    coverage: float = Field(description="The share of tokens that the model knows.")
    tokens: list[Token] | SkipJsonSchema[None] = Field(
        None, description="Every token, in order. Absent when `explain` is false."
    )


class Matrices(BaseModel):
    """Row i has the weights that token i gives to each token."""

    soft: list[list[float]]
    enhancement: list[list[float]]
    reduction: list[list[float]]
    combined: list[list[float]]


class Explanation(Result):
    phrases_for: list[Phrase] = Field(description="Strongest first.")
    phrases_against: list[Phrase] = Field(description="Strongest first.")
    occlusion: list[float] | SkipJsonSchema[None] = Field(
        None, description="For each token, how far the target's probability falls without it."
    )
    matrices: Matrices | SkipJsonSchema[None] = None


class Results(_FromModel):
    results: list[Result] = Field(description="One for each text, in order.")


class ModelInfo(BaseModel):
    name: str
    version: str = Field(description="A hash of the model file's content.")
    default: bool = Field(description="Whether it answers requests that name no model.")
    device: str = Field(description="Where it really runs: cpu or cuda.")
    load_error: str | None = Field(description="Why its newer file is not served, if so.")
    labels: list[str]
    architecture: dict[str, Any]
    training: dict[str, Any]
    scores: dict[str, Any] = Field(description="Measured on rows held out of training.")


class ModelList(BaseModel):
    default: str
    models: list[ModelInfo]
    load_errors: dict[str, str] = Field(description="By name: why a file could not be loaded.")


class Probe(BaseModel):
    status: str = Field(examples=["ok"])
    live: bool
    ready: bool


class Error(BaseModel):
    error: str = Field(description="What is wrong, and how to mend it.")
    code: str = Field(description="A stable name for the kind of error.")
