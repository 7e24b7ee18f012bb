"""Starting a server."""

import logging
import socket
from functools import partial

from attnserve._errors import AttnserveError, quoted
from attnserve._system.processes import usable_cores
from attnserve.service._engine.destinations import check_destinations
from attnserve.service._engine.sources import Sources, check_access, find_sources
from attnserve.service._logs import log
from attnserve.service._process.supervisor import supervise
from attnserve.service._process.worker import WorkerPlan, run_worker
from attnserve.service._settings import ServerSettings, flag_of

_SHARED_OUT = ("llm_max_in_flight", "llm_max_per_minute")


def serve(settings: ServerSettings) -> None:
    plans = worker_plans(settings, sources := find_sources(settings))
    with _listen(settings.host, settings.port, settings.timeout) as listener:
        host, port = listener.getsockname()[:2]
        warning = check_access(host, settings, sources)
        on_ready = partial(_announce, host, port, warning, check_destinations(settings))
        if len(plans) > 1:
            supervise(plans, listener, on_ready)
        else:
            run_worker(plans[0], listener, on_ready)


def worker_plans(settings: ServerSettings, sources: Sources) -> list[WorkerPlan]:
    """At least one worker for each GPU. They share the cores, less one each for its event loop."""
    workers, gpus = max(settings.workers, len(settings.gpus)), settings.gpus
    threads = usable_cores() // workers - 1
    runtimes = (settings.runtime(max(1, threads), gpus[i % len(gpus)]) for i in range(workers))
    limits = {name: getattr(settings, name) // workers for name in _SHARED_OUT if settings.llm}
    for name in (name for name, share in limits.items() if not share):
        raise AttnserveError(f"{flag_of(name)} must be at least the number of workers, {workers}.")
    settings = settings.model_copy(update=limits)
    return [WorkerPlan(settings, sources, runtime, threads > 0) for runtime in runtimes]


def _listen(host: str, port: int, patience_seconds: float) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise AttnserveError(
            f"Cannot listen on {quoted(host)}, port {port}: {error.strerror}. "
            "Choose another --host or --port, or stop what is running there."
        ) from error
    # Connections inherit these options.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # drops a caller that never reads, and frees its reply
        milliseconds = round(1000 * max(10, patience_seconds))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


def _announce(host: str, port: int, warning: str | None, destinations: dict[str, str]) -> None:
    for event, message in destinations.items():
        log(logging.INFO, event, message)
    if warning:
        log(logging.WARNING, "no_api_key", warning)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log(logging.INFO, "serving", f"Serving on {url} (try it there in a browser)", url=url)
