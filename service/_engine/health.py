"""What the probes say, and the faults that only a new process mends."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from attnserve._errors import AttnserveError
from attnserve._runtime import cuda
from attnserve._runtime.predictor import Predictor
from attnserve.service._logs import log

_WATCH_SECONDS = 0.1


class InferenceError(Exception):
    """The runtime failed. It sees only numbers, so its message is safe to log."""


class Health:
    def __init__(self, stuck_seconds: float) -> None:
        self._stuck_seconds, self._running = stuck_seconds, False
        self._batches: dict[int, float] = {}  # since when each thread has been running one
        self.is_stopping: Callable[[], bool] = lambda: False
        self.fault: str | None = None
        self.on_fault: Callable[[], None] = lambda: None  # may be called from any thread

    def _fail(self, fault: str) -> None:
        if self.fault is None:
            self.fault = fault
            log(logging.CRITICAL, "broken", f"This process must be replaced: {fault}.")
            self.on_fault()

    def check_device(self, predictor: Predictor) -> None:
        """After a batch has failed, which is otherwise that model's fault or that text's."""
        if predictor.device == "cuda" and (fault := cuda.lasting_fault(predictor.runtime.gpu)):
            self._fail(f"the GPU no longer works ({fault})")

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._batches[thread := threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            del self._batches[thread]

    @contextmanager
    def serving(self, chores: list[asyncio.Task[None]]) -> Iterator[None]:
        def watch() -> None:  # in a thread, since a stuck batch may be on the event loop
            while self._running or self._batches:  # which the exit would wait for
                time.sleep(_WATCH_SECONDS)
                since = time.monotonic() - self._stuck_seconds
                if any(started < since for started in self._batches.copy().values()):
                    self._fail(f"a batch was stuck for {self._stuck_seconds:g} seconds")
                for chore in (x for x in chores if x.done() and not x.cancelled()):
                    self._fail(f"a task ended with {type(chore.exception()).__name__}")

        self._running = True
        threading.Thread(target=watch, name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            self._running = False
            for chore in chores:
                chore.cancel()

    def refusal(self) -> AttnserveError:
        message = f"This server has failed, and must be replaced: {self.fault}. Try again."
        return AttnserveError(message, "not_ready")

    def check_ready(self) -> None:
        if self.fault:
            raise self.refusal()
        if self.is_stopping() or not self._running:
            raise AttnserveError("The server is starting or stopping. Try again.", "not_ready")
