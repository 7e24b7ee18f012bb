"""How long work tells its caller what is happening. Nothing here prints."""

import logging
from collections.abc import Callable

from attnserve._errors import AttnserveError

# Called with the present step's name, and the share of the work that is done, if that is known.
Progress = Callable[[str, float | None], object]

logger = logging.getLogger("attnserve.notices")
# Without a handler, Python would print warnings that nobody asked for.
logger.addHandler(logging.NullHandler())


class Reporter:
    def __init__(self, progress: Progress | None = None) -> None:
        if progress is not None and not callable(progress):
            raise AttnserveError("progress must be a function of a step's name and a share.")
        self._progress, self._cancelled = progress, False
        self.warnings: list[str] = []

    def info(self, message: str) -> None:
        logger.info(message)

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self.warnings:  # a step may be done again, as on another device
                self.warnings.append(message)
                logger.warning(message)

    def progress(self, step: str, done: float, total: float | None) -> None:
        if self._cancelled:
            raise KeyboardInterrupt
        if self._progress:
            self._progress(step, min(1.0, done / total) if total else None)

    def part(self, name: str, index: int, count: int) -> "Reporter":
        """For one of several like pieces of the work, of which only the progress is told."""
        step = f"{name} {index + 1} of {count}"
        return _Quiet(lambda _, share: self.progress(step, index + (share or 0), count))

    def cancel(self) -> None:
        """End work in another thread, when it next reports progress."""
        self._cancelled = True


class _Quiet(Reporter):
    def info(self, message: str) -> None:
        pass

    def warn(self, *messages: str) -> None:
        pass
