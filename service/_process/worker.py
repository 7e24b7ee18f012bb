"""One serving process: stock uvicorn around the application."""

import asyncio
import gc
import math
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import uvicorn

from attnserve._runtime.session import Runtime
from attnserve.service._app import build_app
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.registry import Registry
from attnserve.service._engine.sources import Sources
from attnserve.service._http.connections import KEEP_ALIVE_SECONDS, ServerLoop
from attnserve.service._logs import start_logging
from attnserve.service._settings import ServerSettings

# How long a broken process goes on failing its probes, and answering its callers, before it exits.
_SECONDS_TO_EXIT = 2


class WorkerPlan(NamedTuple):
    settings: ServerSettings
    sources: Sources
    runtime: Runtime
    has_spare_core: bool
    replacement: bool = False


def run_worker(plan: WorkerPlan, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    settings = plan.settings
    registry = Registry(plan.sources, plan.runtime, strict=not plan.replacement)
    start_logging()
    registry.announce()
    engine = Engine(settings, registry, plan.has_spare_core)
    server = uvicorn.Server(
        uvicorn.Config(
            build_app(engine, settings.root_path),
            http="zttp",  # the others drop the body of a request that offers h2c, as Java's does
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=math.ceil(settings.timeout) + 1,
        )
    )
    engine.health.is_stopping = lambda: server.should_exit
    # Not an orderly exit, which would wait for ever on a stuck batch.
    engine.health.on_fault = threading.Timer(_SECONDS_TO_EXIT, os._exit, [1]).start
    # uvicorn drains, and then raises the signal again. A stop that was asked for is a success.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    # What exists by now lives for ever, so the collector need not walk it again and again.
    # And requests make next to no cycles, so it can run seldom.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    loop = partial(ServerLoop, settings.timeout)
    with asyncio.Runner(loop_factory=loop) as runner:
        runner.get_loop().call_soon(on_ready)
        runner.run(server.serve([listener]))
