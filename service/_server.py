"""Starting a server."""

import ipaddress
import logging
import socket
from dataclasses import replace
from functools import partial

from attnserve._errors import AttnserveError, quoted
from attnserve._system.processes import usable_cores
from attnserve.service._logs import log, start_logging
from attnserve.service._settings import Settings
from attnserve.service._state import State
from attnserve.service._supervisor import supervise
from attnserve.service._worker import run_worker


def serve(settings: Settings, host: str, port: int, workers: int, gpus: list[int]) -> None:
    each = worker_settings(settings, workers, gpus)
    with _listen(host, port, settings.limits.request_seconds) as listener:
        host, port = listener.getsockname()[:2]
        on_ready = partial(_announce, host, port, settings.api_key is not None)
        if len(each) > 1:
            start_logging()
            supervise(each, listener, on_ready)
        else:
            state = State(each[0])
            start_logging()
            state.registry.announce()
            run_worker(state, listener, on_ready)


def worker_settings(settings: Settings, workers: int, gpus: list[int]) -> list[Settings]:
    """At least one worker for each GPU. They share the cores, less one each for its event loop."""
    workers = max(workers, len(gpus))
    threads = usable_cores() // workers - 1
    if threads < 1:  # a thread would only take turns with the loop, and halve the batches
        threads, settings = 1, replace(settings, brief_batch_seconds=0.01)
    return [
        replace(
            settings, runtime=replace(settings.runtime, threads=threads, gpu=gpus[i % len(gpus)])
        )
        for i in range(workers)
    ]


def _listen(host: str, port: int, patience_seconds: float) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise AttnserveError(
            f"Cannot listen on {quoted(host)}, port {port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from error
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Connections inherit this. It drops a caller that never reads, and frees its reply.
        milliseconds = round(1000 * max(10, patience_seconds))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


def _announce(host: str, port: int, has_key: bool) -> None:
    if not has_key and not ipaddress.ip_address(host).is_loopback:
        message = (
            f"Listening on {host} without an API key, so anyone who can reach this port can use "
            "it. Set ATTNSERVE_API_KEY or --api-key-file."
        )
        log(logging.WARNING, "no_api_key", message)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log(logging.INFO, "serving", f"Serving on {url} (try it there in a browser)", url=url)
