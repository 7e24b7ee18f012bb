"""`attnserve.create_app`. Importing this loads nothing of the server."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from attnserve._model import Model
from attnserve._runtime.session import Device, Precision
from attnserve._system.arguments import wrong_argument
from attnserve._system.public import public

if TYPE_CHECKING:
    from attnserve.service._hosted import HostedService


class ServiceKeywords(TypedDict, total=False):
    default_model: str | None
    examples: str | Path | Sequence[str | Path]
    watch_seconds: float
    access_log: bool
    device: Device
    gpu_memory_mb: int | None
    tf32: bool
    precision: Precision
    api_key: str | None
    api_key_file: str | Path | None
    no_api_key: bool
    cors_origin: str | Sequence[str]
    record: str | Path | None
    record_share: float
    record_max_mb: float
    llm: str | None
    llm_model: str | None
    classes: str | Path | None
    llm_sample: float
    llm_timeout: float
    llm_max_in_flight: int
    llm_max_per_minute: int
    max_characters: int
    max_texts: int
    max_tokens: int
    max_body_bytes: int
    queue_tokens: int
    max_wait: float
    timeout: float
    batch_timeout: float


@public()
def create_app(*models: Model | str | Path, **settings: Unpack[ServiceKeywords]) -> "HostedService":
    """The service as an ASGI app. Run it with any ASGI server, or mount it in your own app.

    The keywords are the flags of `attnserve serve`, such as `api_key`, `record` and `max_texts`.
    One that is left out is taken from its `ATTNSERVE_` variable, or else has the flag's default.

    Your own models answer only on a loopback address, until you give `api_key`. If your app or a
    proxy already guards the routes, give `no_api_key=True`.

    Args:
        models: Each is a `Model`, a model file, a folder of them, or a built-in model's name.
            Default: the built-in models.
    """
    # Late, so that `import attnserve` stays quick.
    from attnserve.service._hosted import HostedService
    from attnserve.service._settings import Settings

    for model in models:
        if not isinstance(model, Model | str | os.PathLike):
            raise wrong_argument("Each model", "a Model, a path or a built-in name", model)
    given: dict[str, Any] = dict(settings)
    if "examples" in given:
        files = given["examples"]
        given["examples"] = list(map(str, files if isinstance(files, list | tuple) else [files]))
    if models:
        given["models"] = [os.fspath(x) for x in models if not isinstance(x, Model)]
    read = Settings.read(**given)
    if models and isinstance(models[0], Model) and not read.default_model:
        read = read.model_copy(update={"default_model": models[0].name})
    return HostedService(read, [x._predictor for x in models if isinstance(x, Model)])
