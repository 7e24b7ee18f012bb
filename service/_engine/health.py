"""What the probes say."""

import asyncio
import logging
from collections.abc import Callable

from attnserve._errors import AttnserveError
from attnserve.service._logs import log


class InferenceError(Exception):
    """The runtime failed. It sees only numbers, so its message is safe to log."""


class Health:
    def __init__(self) -> None:
        self.running = False
        self.is_stopping: Callable[[], bool] = lambda: False
        self.fault: str | None = None
        self.on_fault: Callable[[], None] = lambda: None  # may be called from any thread

    def fail(self, fault: str) -> None:
        """For good: a broken CUDA context or a stuck thread is mended only by a new process."""
        if self.fault is None:
            self.fault = fault
            log(logging.CRITICAL, "broken", f"This process must be replaced: {fault}.")
            self.on_fault()

    def task_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self.fail(f"a task of the server ended with {type(task.exception()).__name__}")

    def check_alive(self) -> None:
        if self.fault:
            message = f"This server has failed, and is exiting: {self.fault}. Try again."
            raise AttnserveError(message, "not_ready")

    def check_ready(self) -> None:
        self.check_alive()
        if self.is_stopping() or not self.running:
            raise AttnserveError("The server is starting or stopping. Try again.", "not_ready")
