import os
from pathlib import Path
from typing import Annotated, Any

import typer

from attnserve._errors import AttnserveError
from attnserve._runtime.session import Device, Runtime
from attnserve.service._settings import Limits, Settings


def _flag(name: str, panel: str | None, description: str, **checks: Any) -> Any:
    variable = "ATTNSERVE_" + name.upper().replace("-", "_")
    return typer.Option(
        f"--{name}", envvar=variable, help=description, rich_help_panel=panel, **checks
    )


def _limit(name: str, description: str, least: float = 1) -> Any:
    return _flag(name, "Limits", description, min=least, max=2**31 // 1000 if least < 1 else None)


def serve(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL",
            envvar="ATTNSERVE_MODELS",
            help="Model files, folders of them, or built-in names. Default: all built-ins.",
        ),
    ] = None,
    default_model: Annotated[
        str | None, _flag("default-model", None, "For requests that name none. Default: the first.")
    ] = None,
    host: Annotated[str, _flag("host", None, "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _flag("port", None, "0 takes any free port.", min=0, max=65535)] = 8000,
    workers: Annotated[int, _flag("workers", None, "Processes, each with every model.", min=1)] = 1,
    mount: Annotated[
        Path | None, _flag("mount", None, "A folder to serve, if it exists, and not the built-ins.")
    ] = None,
    watch_seconds: Annotated[
        float, _flag("watch-seconds", None, "How often to look for new files. 0: never.", min=0)
    ] = Settings.watch_seconds,
    drain_seconds: Annotated[
        int, _flag("drain-seconds", None, "On SIGTERM, go on serving, not ready.", min=0)
    ] = Settings.drain_seconds,
    access_log: Annotated[bool, _flag("access-log", None, "Log each request.")] = False,
    device: Annotated[Device, _flag("device", "Device", "auto takes a usable GPU.")] = "auto",
    gpu: Annotated[str, _flag("gpu", "Device", "Which. 0,1 starts a worker on each.")] = "0",
    gpu_memory_mb: Annotated[
        int | None, _flag("gpu-memory-mb", "Device", "The most for each model.", min=1)
    ] = None,
    tf32: Annotated[bool, _flag("tf32", "Device", "Faster, less exact arithmetic.")] = False,
    api_key: Annotated[
        str | None, _flag("api-key", "Access", "Require this bearer token. Use the variable.")
    ] = None,
    api_key_file: Annotated[Path | None, _flag("api-key-file", "Access", "Holds the key.")] = None,
    cors_origin: Annotated[
        list[str] | None, _flag("cors-origin", "Access", "Let this site's pages call. Repeatable.")
    ] = None,
    max_characters: Annotated[int, _limit("max-characters", "In a text.")] = Limits.text_characters,
    max_texts: Annotated[int, _limit("max-texts", "In a request.")] = Limits.texts,
    max_tokens: Annotated[int, _limit("max-tokens", "In a request.")] = Limits.tokens,
    max_body_bytes: Annotated[int, _limit("max-body-bytes", "In a request.")] = Limits.body_bytes,
    queue_tokens: Annotated[
        int, _limit("queue-tokens", "In a worker's queue; beyond it, 429.")
    ] = Limits.queued_tokens,
    timeout: Annotated[
        float, _limit("timeout", "Seconds for a request, upload included.", 0.001)
    ] = Limits.request_seconds,
    batch_timeout: Annotated[
        float, _limit("batch-timeout", "Seconds after which a batch counts as stuck.", 0.001)
    ] = Limits.batch_seconds,
) -> None:
    """Serve models over HTTP."""
    from attnserve.service import _auth, _server, _sources

    if api_key is None:  # Typer takes an empty variable for none, which would leave the door open
        api_key = os.environ.get("ATTNSERVE_API_KEY")
    gpus = [part.strip() for part in gpu.split(",")]
    if not all(map(str.isdecimal, gpus)):
        raise AttnserveError("--gpu must be a number, or several with commas, such as 0,1.")
    settings = Settings(
        _sources.find_sources(models or [], mount),
        default_model,
        Runtime(device, gpu_memory_mb=gpu_memory_mb, tf32=tf32),
        Limits(
            max_characters,
            max_texts,
            max_tokens,
            max_body_bytes,
            queue_tokens,
            timeout,
            batch_timeout,
        ),
        _auth.chosen_key(api_key, api_key_file),
        tuple(o.strip().rstrip("/") for given in cors_origin or () for o in given.split(",")),
        watch_seconds,
        drain_seconds,
        access_log,
    )
    _server.serve(settings, host, port, workers, list(map(int, gpus)))
