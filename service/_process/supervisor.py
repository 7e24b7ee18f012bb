"""Several workers on one socket. A dead one is replaced, on the GPU that it had."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from attnserve._errors import AttnserveError
from attnserve._system.processes import exit_with_parent
from attnserve.service._logs import log, start_logging
from attnserve.service._metrics import FOLDER_VARIABLE
from attnserve.service._process.worker import WorkerPlan, run_worker

_POLL_SECONDS, _RETRY_SECONDS = 0.05, 2


def _work(plan: WorkerPlan, listener: socket.socket, report: Connection) -> None:
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # until it serves, the parent answers Ctrl-C
    try:
        run_worker(plan, listener, lambda: report.send(None))
    except AttnserveError as error:
        report.send(str(error))


class _Worker:
    def __init__(self, plan: WorkerPlan, listener: socket.socket) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._reports, self._report = spawn.Pipe(duplex=False)
        self.process = spawn.Process(target=_work, args=(plan, listener, self._report))
        self.process.start()
        self.started, self.ready = time.monotonic(), False
        self._refusal: str | None = None

    def fate(self) -> str | None:
        """None while it lives; else why it ended."""
        status = self.process.exitcode
        if self._reports.poll():
            self._refusal = self._reports.recv()
            self.ready = self._refusal is None
        if status is None:
            return None
        return self._refusal or f"Worker {self.process.pid} ended with status {status}."


def supervise(
    plans: list[WorkerPlan], listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    start_logging()
    stops: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: stops.append(number))
    # Shared memory is writable even in a read-only container.
    memory = Path("/dev/shm") if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="attnserve-", dir=memory) as folder:
        os.environ[FOLDER_VARIABLE] = folder
        workers, serving = [_Worker(plan, listener) for plan in plans], False
        try:
            while not stops:
                fates = [worker.fate() for worker in workers]
                if not serving and all(worker.ready for worker in workers):
                    serving = True
                    on_ready()
                for index, (worker, fate) in enumerate(zip(workers, fates, strict=True)):
                    if fate is None:
                        continue
                    if not worker.ready and not (serving and any(w.ready for w in workers)):
                        raise AttnserveError(fate)
                    if worker.ready or time.monotonic() > worker.started + _RETRY_SECONDS:
                        log(logging.ERROR, "worker_ended", f"{fate} Starting another.")
                        mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
                        workers[index] = _Worker(plans[index]._replace(replacement=True), listener)
                time.sleep(_POLL_SECONDS)
        finally:
            listener.close()  # so that the port refuses callers once the workers let go of it
            for worker in workers:
                worker.process.terminate()
            for worker in workers:
                worker.process.join()
