"""The same routes on Ray Serve. Needs the `ray` extra."""

import logging
from contextlib import suppress
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve

from attnserve._errors import AttnserveError
from attnserve.service._app import build_app
from attnserve.service._engine.destinations import check_destinations
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.registry import Registry
from attnserve.service._engine.sources import check_access, find_sources
from attnserve.service._logs import log
from attnserve.service._settings import Settings

__all__ = ["application"]


class _Replica:
    def __init__(self, arguments: dict[str, Any]) -> None:
        settings = Settings.read(**arguments)
        # Ray shows every GPU to a replica that has reserved none.
        if not ray.get_runtime_context().get_assigned_resources().get("GPU"):
            if settings.device == "cuda":
                raise AttnserveError(
                    "This replica has reserved no GPU. Give the application `device: cuda`, or "
                    "the deployment `num_gpus`.",
                    "no_cuda",
                )
            settings = settings.model_copy(update={"device": "cpu"})
        if warning := check_access(None, settings, sources := find_sources(settings)):
            log(logging.WARNING, "no_api_key", warning)
        for event, message in check_destinations(settings).items():
            log(logging.WARNING, event, message)
        # A replica cannot tell whether it is a replacement, so only its default model must load.
        registry = Registry(sources, settings.runtime(), strict=False)
        registry.announce()
        if registry.default_name:
            registry.get(None)
        self._engine = Engine(settings, registry)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_app(self._engine)

    async def check_health(self) -> None:
        """Ray replaces a replica whose check raises."""
        if self._engine.health.fault:
            raise self._engine.health.refusal()


def application(arguments: dict[str, Any]) -> Any:
    """Ray Serve's application builder.

    Args:
        arguments: The flags of `attnserve serve` by their Python names, such as `models` (a list,
            or one name), `default_model`, `device` and `max_texts`; but none about the address,
            workers or which GPU. Each replica takes the rest, the API key among them, from its
            own ATTNSERVE_ variables, and opens the models on its own node. Your own models need a
            key, or `no_api_key`. With "cuda" it reserves a GPU. With "auto" it uses one only if the
            deployment's `num_gpus` reserves it.
    """
    if unknown := sorted(arguments.keys() - Settings.model_fields.keys()):
        known = ", ".join(Settings.model_fields)
        raise AttnserveError(f"Unknown arguments {unknown}. Use: {known}.")
    if isinstance(models := arguments.get("models"), str):
        arguments = arguments | {"models": [models]}
    settings = Settings.read(**arguments | {"api_key_file": None})
    if settings.models:
        with suppress(AttnserveError):  # the files may be on the replicas' nodes alone
            arguments = arguments | {"default_model": find_sources(settings).default_name}
    deployment = serve.deployment(
        name="attnserve",
        max_ongoing_requests=256,  # Ray's default of 5 would leave the batcher nothing to batch
        ray_actor_options={"num_gpus": int(settings.device == "cuda")},
    )
    return deployment(serve.ingress()(_Replica)).bind(arguments)
