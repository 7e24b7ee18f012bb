"""The same routes on Ray Serve. Needs the `ray` extra."""

import os
from typing import Any

from fastapi import FastAPI
from ray import serve

from attnserve._errors import AttnserveError
from attnserve._runtime.session import Device, Runtime
from attnserve.service._app import create_app
from attnserve.service._auth import chosen_key
from attnserve.service._settings import Settings
from attnserve.service._sources import find_sources
from attnserve.service._state import State

__all__ = ["application"]

_ARGUMENTS = ("models", "default_model", "device")


class _Replica:
    def __init__(self, models: list[str], default_model: str | None, device: Device) -> None:
        key = chosen_key(os.environ.get("ATTNSERVE_API_KEY"), None)
        sources = find_sources(models, None)
        self._state = State(Settings(sources, default_model, Runtime(device, 1), api_key=key))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_app(self._state)

    async def check_health(self) -> None:
        """Ray replaces a replica whose check raises."""
        self._state.health.check_alive()


def application(arguments: dict[str, Any]) -> Any:
    """Ray Serve's application builder.

    `models` (a list, or one name), `default_model` and `device` mean what they do to
    `attnserve serve`. Each replica opens the models on its own node, and takes the API key from
    its own ATTNSERVE_API_KEY.
    """
    if unknown := sorted(arguments.keys() - set(_ARGUMENTS)):
        raise AttnserveError(f"Unknown arguments {unknown}. Use: {', '.join(_ARGUMENTS)}.")
    models, device = arguments.get("models", []), arguments.get("device", "auto")
    deployment = serve.deployment(
        name="attnserve",
        max_ongoing_requests=256,  # Ray's default of 5 would leave the batcher nothing to batch
        ray_actor_options={"num_gpus": int(device == "cuda")},
    )
    return deployment(serve.ingress()(_Replica)).bind(
        [models] if isinstance(models, str) else models, arguments.get("default_model"), device
    )
