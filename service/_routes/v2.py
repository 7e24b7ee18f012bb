"""The Open Inference Protocol, version 2, which Triton's and KServe's clients speak."""

from functools import partial
from importlib.metadata import version as installed_version
from itertools import pairwise
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from attnserve._classify.job import Job
from attnserve._classify.options import MAX_TOP_K, Options
from attnserve._classify.results import Results
from attnserve._classify.work import Work
from attnserve._errors import AttnserveError, quoted
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.group import Task
from attnserve.service._http.in_flight import in_flight
from attnserve.service._routes import v2_schemas as v2
from attnserve.service._routes.openapi import (
    INFERENCE_ERRORS,
    LOOK_UP_ERRORS,
    error_responses,
    new_router,
    request_body,
)
from attnserve.service._routes.schemas import MAX_ID_CHARACTERS
from attnserve.service._routes.v2_tensors import (
    EXAMPLE,
    JSON_SIZE_HEADER,
    TensorWriter,
    read_request,
)

_BINARY = "application/octet-stream"


def _usual_outputs(predictor: Predictor, given: v2.RequestParameters) -> list[str]:
    """All that can say anything, since a tensor has no null."""
    decision = predictor.card.heads[predictor.card.index_of(given.question)].decision
    may_abstain = decision.familiarity or decision.min_score or decision.question.parent
    has = {
        "familiarity": decision.familiarity,
        "abstain": may_abstain or given.min_score is not None,
        "chosen": decision.question.multi_label,
        "value": decision.question.kind == "ordered",
    }
    return [name for name in v2.OUTPUTS if has.get(name, True)]


def _writers(
    request: v2.InferRequest, usual: list[str], binary_by_default: bool
) -> dict[str, TensorWriter]:
    wanted = {
        output.name: output.parameters.binary_data if output.parameters else None
        for output in request.outputs or ()
    }
    return {
        name: TensorWriter(
            name, v2.OUTPUTS[name].datatype, binary_by_default if binary is None else binary
        )
        for name, binary in (wanted or dict.fromkeys(usual)).items()
    }


def _render(
    request_id: str | None, writers: dict[str, TensorWriter], job: Job, results: Results
) -> Work[list[Response]]:
    """The whole reply, as each text's item."""

    def add(**columns: list[Any]) -> None:
        for name in columns.keys() & writers.keys():
            writers[name].add(columns[name])

    labels = results.own.question.labels
    add(labels=labels)
    add(token_count=[end - start for start, end in pairwise(results.bounds)])
    for reply in results.summaries():
        add(label=[reply["label"] or ""], abstain=[reply["abstain"] or ""])
        if "chosen" in writers:
            chosen = set(reply.get("labels", [reply["label"]]))
            add(chosen=[label in chosen for label in labels])
        scores = {entry["label"]: entry["score"] for entry in reply["scores"]}
        add(**{x: [reply.get(x)] for x in ("score", "bias", "coverage", "familiarity", "value")})
        add(scores=[scores.get(label, 0.0) for label in labels])
        yield None
    for _, block in results.tokens.blocks() if results.tokens else ():
        columns = block.lists()
        add(tokens=columns.pop("text"), **columns)
        yield None

    finished = [
        writer.finish(len(labels) if v2.OUTPUTS[name].per == "text and label" else None)
        for name, writer in writers.items()
    ]
    text = orjson.dumps(
        {
            "model_name": job.predictor.name,
            "model_version": job.predictor.version,
            **({} if request_id is None else {"id": request_id}),
            "outputs": [entry for entry, _ in finished],
        }
    )
    if binary := b"".join(content for _, content in finished):
        headers = {JSON_SIZE_HEADER: str(len(text))}
        return [Response(text + binary, 200, headers, _BINARY)] * len(results)
    return [Response(text, media_type="application/json")] * len(results)


def v2_routes(engine: Engine) -> APIRouter:
    router = new_router("Open Inference Protocol", engine.settings.api_key)

    def predictor_of(name: str, request: Request) -> Predictor:
        predictor, version = engine.registry.get(name), request.path_params.get("version")
        if version not in (None, predictor.version):
            message = f"Version {quoted(version)} is not served. Use {predictor.version}, or none."
            raise AttnserveError(message, "unknown_model")
        return predictor

    @router.get("/v2")
    async def v2_server() -> v2.ServerMetadata:
        """The server's name, version and extensions."""
        version = installed_version("attnserve")
        return v2.ServerMetadata(
            name="attnserve", version=version, extensions=["binary_tensor_data"]
        )

    async def v2_model(name: str, request: Request) -> v2.ModelMetadata:
        """A model's input and outputs."""
        predictor = predictor_of(name, request)
        labels = len(predictor.card.heads[0].labels)
        shapes = {"label": [labels], "text and label": [-1, labels]}
        return v2.ModelMetadata(
            name=name,
            versions=[predictor.version],
            platform="onnx_onnxv1",
            inputs=[v2.TensorMetadata(name="text", datatype="BYTES", shape=[-1])],
            outputs=[
                v2.TensorMetadata(name=output, datatype=datatype, shape=shapes.get(per, [-1]))
                for output, (datatype, per) in v2.OUTPUTS.items()
                if output in _usual_outputs(predictor, v2.RequestParameters())
            ],
        )

    async def v2_model_ready(name: str, request: Request) -> v2.ModelReady:
        """This model is loaded, and the server is ready."""
        predictor_of(name, request)
        engine.check_ready()
        return v2.ModelReady(name=name, ready=True)

    async def v2_infer(name: str, request: Request) -> Response:
        """Classify the texts of the input tensor `text`.

        An output with a value for each token joins those of all texts. `token_count` says how many
        belong to each.
        """
        json_size = (call := in_flight(request)).headers.get(JSON_SIZE_HEADER.encode())
        body, texts = read_request(await call.body(), json_size, engine.settings)
        predictor = predictor_of(name, request)
        given = body.parameters or v2.RequestParameters()
        writers = _writers(body, _usual_outputs(predictor, given), given.binary_data_output)
        explain = any(v2.OUTPUTS[output].per == "token" for output in writers)
        options = Options(
            MAX_TOP_K, explain, given.target, given.versus, given.min_score, given.question
        )
        render = partial(_render, body.id, writers)
        call.ids = [body.id and body.id[:MAX_ID_CHARACTERS]] * len(texts)
        reply: Response = (await engine.answer(call, Task(predictor, options), texts, render))[0]
        return reply

    infer_body = request_body([v2.InferRequest], engine.settings, {"One text": EXAMPLE})
    binary: dict[str, Any] = {"content": {_BINARY: {}}}
    infer_replies = INFERENCE_ERRORS | {200: binary}
    parameter = {"name": "version", "in": "path", "required": True, "schema": {"type": "string"}}
    for path, suffix, extra in (
        ("/v2/models/{name}", "", {}),
        ("/v2/models/{name}/versions/{version}", "_version", {"parameters": [parameter]}),
    ):
        router.get(path, name=f"v2_model{suffix}", responses=LOOK_UP_ERRORS, openapi_extra=extra)(
            v2_model
        )
        router.get(
            f"{path}/ready",
            name=f"v2_model_ready{suffix}",
            responses=LOOK_UP_ERRORS | error_responses(503),
            openapi_extra=extra,
        )(v2_model_ready)
        router.post(
            f"{path}/infer",
            name=f"v2_infer{suffix}",
            response_model=v2.InferResponse,
            responses=infer_replies,
            openapi_extra=infer_body | extra,
        )(v2_infer)
    return router
