"""One serving process: uvicorn around the application."""

import asyncio
import gc
import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import cast

import uvicorn

from attnserve.service._acceptor import Acceptor
from attnserve.service._app import create_app
from attnserve.service._express import Express
from attnserve.service._protocol import Connection
from attnserve.service._state import State

# How long a broken process goes on failing its probes, and answering its callers, before it exits.
_SECONDS_TO_EXIT = 2


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, state: State, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._health, self._on_ready = state.health, on_ready
        # Not an orderly exit, which would wait for ever on a stuck batch.
        self._health.on_fault = threading.Timer(_SECONDS_TO_EXIT, os._exit, [1]).start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if sys.platform == "win32":  # its loop cannot watch a socket, and is not uvloop
            await super().startup(sockets)
        else:
            await super().startup([])
            protocol = partial(
                cast(Callable[..., Connection], self.config.http_protocol_class),
                config=self.config,
                server_state=self.server_state,
                app_state=self.lifespan.state,
            )
            self.servers += [cast(asyncio.Server, Acceptor(one, protocol)) for one in sockets or ()]
        # What exists by now lives for ever, so the collector need not walk it again and again.
        # And requests make next to no cycles, so it can run seldom.
        gc.collect()
        gc.freeze()
        gc.set_threshold(20_000)
        self._on_ready()

    async def on_tick(self, counter: int) -> bool:
        if counter % 5 == 0:  # twice a second
            now = time.monotonic()
            for connection in cast(set[Connection], self.server_state.connections):
                if connection.expiry < now:
                    connection.transport.close()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._health.draining = True
        super().handle_exit(sig, frame)


def run_worker(state: State, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    seconds = state.settings.limits.request_seconds
    config = uvicorn.Config(
        create_app(state),
        http=partial(Connection, Express(state), seconds),  # type: ignore[arg-type]
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than load balancers keep an idle connection, so that they close it first.
        timeout_keep_alive=75,
        timeout_lame_duck=state.settings.drain_seconds,
        timeout_graceful_shutdown=math.ceil(seconds) + 1,
    )
    # uvicorn drains, and then raises the signal again. A stop that was asked for is a success.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    _Server(config, state, on_ready).run([listener])
