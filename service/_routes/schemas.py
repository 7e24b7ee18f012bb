"""Bodies of requests and replies. Requests are validated with these; all of them feed OpenAPI."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, with_config

from attnserve import _result
from attnserve._classify.options import MAX_SIMILAR, MAX_TOP_K, Options
from attnserve._explain.job import MAX_OCCLUDED_TOKENS, MAX_PHRASES, ExplainOptions
from attnserve._result import NULLABLE, Answer, LabelScore, Phrase, Result, Similar, Token

_DEFAULTS = Options()
# Of no field, and with no model's labels, since the schema needs no key.
EXAMPLE = "The text to classify."
MAX_ID_CHARACTERS = 256
_ABOUT_ID = "Your own name for this text, which is given back and recorded."
_ABOUT_MIN_SCORE = (
    "The lowest score that it ever answers with. For its target it asks more of most texts, so do "
    "not send this as a request's `min_score`: it would then answer more of them, and err more."
)
ABOUT_QUESTION = (
    "Of a model's several questions, the one to explain and answer. Default: the first."
)

# In JSON, 5.0 is the integer 5.
Whole = BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)
TopK = Annotated[int, Field(ge=1, le=MAX_TOP_K), Whole]
Id = Annotated[str, Field(max_length=MAX_ID_CHARACTERS)]
MinScore = Annotated[float, Field(ge=0, le=1)]


def holding(kind: str, default: Any = ..., **checks: Any) -> Any:
    """A field of texts. The schema shows it with the running server's limits."""
    return Field(default, json_schema_extra={"holds": kind}, **checks)


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    model: str | None = Field(None, description="A name from /models. Default: the default model.")
    question: str | None = Field(None, description=ABOUT_QUESTION)
    top_k: TopK = Field(_DEFAULTS.top_k, description="How many `scores`.")
    target: str | None = Field(
        None, description="The label that contributions speak for. Default: the predicted one."
    )
    versus: str | None = Field(None, description="Explain why `target`, and not this label.")
    min_score: MinScore | None = Field(
        None,
        description="Under this score, `abstain` is `unsure`. It takes the place of the model's "
        "own rule, so leave it out to keep a target accuracy.",
    )
    similar: Annotated[int, Field(ge=0, le=MAX_SIMILAR), Whole] = Field(
        0, description="How many of the nearest labelled texts to give. It needs `--examples`."
    )
    record: bool = Field(True, description="False keeps this request out of the server's record.")

    def options(self, explain: bool) -> Options:
        return Options(
            self.top_k,
            explain,
            self.target,
            self.versus,
            self.min_score,
            self.question,
            self.similar,
        )


class _Classify(_Request):
    explain: bool = Field(_DEFAULTS.explain, description="Whether the reply has `tokens`.")


class ExplainRequest(_Request):
    text: str = holding("text", description=EXAMPLE)
    id: Id | None = Field(None, description=_ABOUT_ID)
    phrases: Annotated[int, Field(ge=1, le=MAX_PHRASES), Whole] = Field(
        ExplainOptions().phrases,
        description="How many phrases to give for `target`, and how many against.",
    )
    occlusion: bool = Field(
        False,
        description=f"Also run the text without each token in turn. "
        f"For up to {MAX_OCCLUDED_TOKENS:,} tokens.",
    )
    matrices: bool = Field(
        False, description="Also give mixed attention's matrices. For a text of one window."
    )


class OneText(_Classify):
    text: str = holding("text", description=EXAMPLE)
    id: Id | None = Field(None, description=_ABOUT_ID)


class ManyTexts(_Classify):
    texts: list[str] = holding("texts", min_length=1, description="The texts to classify.")
    ids: list[Id] | None = Field(None, description="As `id`, one for each text.", fail_fast=True)


class Matrices(BaseModel):
    """Row i has the weights that token i gives to each token."""

    soft: list[list[float]]
    enhancement: list[list[float]]
    reduction: list[list[float]]
    combined: list[list[float]]


@dataclass(frozen=True, kw_only=True)
class Explanation(_result.Explanation):
    """A result in depth."""

    matrices: Matrices | None = None  # type: ignore[assignment]


def _absent_for_none(schema: dict[str, Any]) -> None:
    """A reply leaves out what Python has as None."""
    for name, field in schema["properties"].items():
        if name not in NULLABLE:
            field |= field.pop("anyOf", [{}])[0]


_DESCRIBED = ConfigDict(use_attribute_docstrings=True, json_schema_extra=_absent_for_none)
for _shape in (LabelScore, Token, Phrase, Similar, Answer, Result, Explanation):
    with_config(_DESCRIBED)(_shape)


class Results(BaseModel):
    model: str
    version: str = Field(description="A hash of the model file's content.")
    results: list[Result] = Field(description="One for each text, in order.")


class LessonInfo(BaseModel):
    rows: int
    added: list[str]
    renamed: dict[str, str] = Field(description="The new names, by the old ones.")
    removed: list[str]


class QuestionInfo(BaseModel):
    name: str
    kind: str = Field(description="single, multi, ordered or under.")
    labels: list[str] = Field(description="Ordered levels stand from the lowest up.")
    parent: str | None = Field(description="The question that it is under, if any.")
    children: dict[str, list[str]] | None = Field(description="If so, by the parent's label.")
    scores: dict[str, Any] = Field(description="Its figures on held-out or calibration rows.")
    label_thresholds: list[float] | None
    min_score: float | None = Field(description=_ABOUT_MIN_SCORE)
    target_accuracy: float | None
    abstain_label: str | None
    lessons: list[LessonInfo] = Field(description="What each `teach` changed, the oldest first.")


class ModelInfo(BaseModel):
    """Whatever is said of labels outside `questions` is about the first question."""

    name: str
    version: str = Field(description="A hash of the model file's content.")
    default: bool = Field(description="Whether it answers requests that name no model.")
    device: str = Field(description="Where it really runs: cpu or cuda.")
    precision: str = Field(description="Of its products there: float32, float16 or int8.")
    load_error: str | None = Field(description="Why its newer file is not served, if so.")
    labels: list[str]
    architecture: dict[str, Any]
    training: dict[str, Any]
    scores: dict[str, Any] = Field(description="Its figures on held-out or calibration rows.")
    built_in: bool = Field(False, description="Whether it came with attnserve.")
    multi_label: bool = Field(False, description="Whether a text can have any number of labels.")
    label_thresholds: list[float] | None = Field(None, description="If so, one for each label.")
    min_score: float | None = Field(None, description=_ABOUT_MIN_SCORE)
    target_accuracy: float | None = Field(None, description="What its answers are meant to reach.")
    abstain_label: str | None = Field(None, description="The label of texts that a person gets.")
    examples: int | None = Field(None, description="How many texts `similar` chooses from, if any.")
    examples_error: str | None = Field(None, description="Why their file could not be read, if so.")
    questions: list[QuestionInfo] = Field(description="All that it answers.")


class ModelList(BaseModel):
    default: str | None = Field(description="Null if every request must name a model.")
    models: list[ModelInfo]
    load_errors: dict[str, str] = Field(description="By name: why a file could not be loaded.")


class Probe(BaseModel):
    status: str = Field(examples=["ok"])
    live: bool
    ready: bool


class Error(BaseModel):
    error: str = Field(description="What is wrong, and how to mend it.")
    code: str = Field(description="A stable name for the kind of error.")
