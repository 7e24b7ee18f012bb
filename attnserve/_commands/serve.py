from pathlib import Path
from typing import Annotated, Any

import typer

from attnserve._errors import AttnserveError
from attnserve._session import Device


def _flag(variable: str, description: str, **checks: Any) -> Any:
    return typer.Option(envvar=f"ATTNSERVE_{variable}", help=description, **checks)


def serve(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL]...",
            envvar="ATTNSERVE_MODELS",
            help="Model files, folders of them, or built-in names. Default: all built-ins.",
        ),
    ] = None,
    default_model: Annotated[
        str | None, _flag("DEFAULT_MODEL", "Answers requests that name none. Default: the first.")
    ] = None,
    host: Annotated[str, _flag("HOST", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _flag("PORT", "0 takes any free port.", min=0, max=65535)] = 8000,
    device: Annotated[Device, _flag("DEVICE", "auto takes a GPU if one can be used.")] = "auto",
    workers: Annotated[int, _flag("WORKERS", "Processes, each with every model.", min=1)] = 1,
    mount: Annotated[
        Path | None, _flag("MOUNT", "A folder to serve in place of the built-ins, if it exists.")
    ] = None,
    api_key: Annotated[
        str | None, _flag("API_KEY", "Require this bearer token. Set it through the variable.")
    ] = None,
    max_characters: Annotated[int, _flag("MAX_CHARACTERS", "In one text.", min=1)] = 100_000,
    max_texts: Annotated[int, _flag("MAX_TEXTS", "In one request.", min=1)] = 256,
    max_tokens: Annotated[int, _flag("MAX_TOKENS", "In one request.", min=1)] = 200_000,
    max_body_bytes: Annotated[int, _flag("MAX_BODY_BYTES", "In one request.", min=1)] = 4 * 2**20,
) -> None:
    """Serve models over HTTP."""
    from attnserve.service import _registry, _server, _settings

    if api_key is not None and not (
        api_key.isascii() and api_key.isprintable() and api_key.strip()
    ):
        raise AttnserveError("The API key must be printable ASCII, and not blank.")
    limits = _settings.Limits(max_characters, max_texts, max_tokens, max_body_bytes)
    files = _registry.find_models(models or [], mount)
    _server.serve(
        _settings.Settings(files, default_model, host, port, device, workers, limits, api_key)
    )
