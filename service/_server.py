"""Starting uvicorn."""

import gc
import signal
import socket
import sys
from functools import partial

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from attnserve._errors import AttnserveError, quoted
from attnserve.service._app import create_app
from attnserve.service._registry import Registry
from attnserve.service._settings import Settings


def serve(settings: Settings) -> None:
    # Loaded here even when workers will load their own, so that a bad model is one clear error.
    registry = Registry(settings)
    with _listen(settings.host, settings.port) as listener:
        config = uvicorn.Config(
            partial(_worker_app, settings, registry if settings.workers == 1 else None),
            factory=True,
            workers=settings.workers,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            ws="none",
        )
        # uvicorn drains, and then raises the signal again. A stop that was asked for is a success.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: sys.exit(0))
        _announce(registry, listener)
        if settings.workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            del registry
            Multiprocess(config, [listener]).run()


def _worker_app(settings: Settings, registry: Registry | None) -> FastAPI:
    app = create_app(registry or Registry(settings), settings)
    # What exists by now lives for ever, so the collector need not walk it again and again.
    gc.freeze()
    return app


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise AttnserveError(
            f"Cannot listen on {quoted(host)}, port {port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from error
    listener.set_inheritable(True)
    return listener


def _announce(registry: Registry, listener: socket.socket) -> None:
    for network in registry.networks.values():
        default = " (default)" if network is registry.default else ""
        print(f"Model {quoted(network.name)} on {network.device}{default}", file=sys.stderr)
    host, port = listener.getsockname()[:2]
    address = f"[{host}]" if ":" in host else host
    print(
        f"Serving on http://{address}:{port} (try it there in a browser)",
        file=sys.stderr,
        flush=True,
    )
