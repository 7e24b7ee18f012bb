"""Bodies of the Open Inference Protocol."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from attnserve.service._routes.schemas import MinScore, Whole, holding


class Output(NamedTuple):
    datatype: str
    per: Literal["text", "text and label", "label", "token"]


# Texts differ in length, so the tokens of all of them stand end to end; `token_count` parts them.
OUTPUTS = {
    "label": Output("BYTES", "text"),  # empty for null
    "score": Output("FP32", "text"),
    "labels": Output("BYTES", "label"),
    "scores": Output("FP32", "text and label"),
    "bias": Output("FP32", "text"),
    "coverage": Output("FP32", "text"),
    "token_count": Output("INT32", "text"),
    "tokens": Output("BYTES", "token"),
    "start": Output("INT32", "token"),
    "end": Output("INT32", "token"),
    "attention": Output("FP32", "token"),
    "contribution": Output("FP32", "token"),
    "familiarity": Output("FP32", "text"),
    "abstain": Output("BYTES", "text"),  # empty for null
    "chosen": Output("BOOL", "text and label"),  # the `labels` of /classify
    "value": Output("FP32", "text"),
}


class _Strict(BaseModel):
    """Unknown fields are ignored: clients add their own, such as `priority` and `content_type`."""

    model_config = ConfigDict(strict=True)


class InputParameters(_Strict):
    binary_data_size: Annotated[int, Field(ge=0), Whole] | None = None


class RequestInput(_Strict):
    name: Literal["text"]
    datatype: Literal["BYTES"]
    shape: list[Annotated[int, Field(ge=1), Whole]] = Field(
        min_length=1, max_length=2, description="[N] or [N, 1]."
    )
    data: Any = holding("tensor", None)
    parameters: InputParameters | None = None


class OutputParameters(_Strict):
    binary_data: bool | None = None
    classification: None = Field(None, description="Not supported: use `scores`.")
    shared_memory_region: None = Field(None, description="Not supported.")


class RequestOutput(_Strict):
    name: Literal[*OUTPUTS]  # type: ignore[valid-type]
    parameters: OutputParameters | None = None


class RequestParameters(_Strict):
    binary_data_output: bool = False
    question: str | None = None
    target: str | None = None
    versus: str | None = None
    min_score: MinScore | None = None


class InferRequest(_Strict):
    id: str | None = Field(None, max_length=1024)
    inputs: list[RequestInput] = Field(min_length=1, max_length=1)
    outputs: list[RequestOutput] | None = Field(
        None, max_length=len(OUTPUTS), description="Default: all that the model has."
    )
    parameters: RequestParameters | None = None


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class ResponseOutput(TensorMetadata):
    data: list[str] | list[bool] | list[float | None]


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | SkipJsonSchema[None] = None
    outputs: list[ResponseOutput]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: bool


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]
