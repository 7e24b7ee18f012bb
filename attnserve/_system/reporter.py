"""How long work tells its caller what is happening. Nothing here prints."""

import logging
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager

from attnserve._errors import AttnserveError, quoted
from attnserve._system.wording import current_wording

# Called with the present step's name, and the share of the work that is done, if that is known.
Progress = Callable[[str, float | None], object]

logger = logging.getLogger("attnserve.notices")
# Without a handler, Python would print warnings that nobody asked for.
logger.addHandler(logging.NullHandler())


class Reporter:
    _logger = logger

    def __init__(self, progress: Progress | None = None) -> None:
        if progress is not None and not callable(progress):
            raise AttnserveError("progress must be a function of a step's name and a share.")
        self._progress, self._cancelled = progress, False
        self._reworded = current_wording()  # taken now, since the work may go on in a thread
        self.warnings: list[str] = []

    def info(self, message: str) -> None:
        logger.info(self._reworded(message))

    def warn(self, *messages: str) -> None:
        for message in map(self._reworded, messages):
            if message not in self.warnings:  # a step may be done again, as on another device
                self.warnings.append(message)
                self._logger.warning(message)

    def progress(self, step: str, done: float, total: float | None) -> None:
        if self._cancelled:
            raise KeyboardInterrupt
        if self._progress:
            self._progress(step, min(1.0, done / total) if total else None)

    def part(self, name: str, index: int, count: int) -> "Reporter":
        """For one of several like pieces of the work, of which only the progress is told."""
        step = f"{name} {index + 1} of {count}"
        return QuietReporter(lambda _, share: self.progress(step, index + (share or 0), count))

    @contextmanager
    def about(self, question: str, among: Sized) -> Iterator["Reporter"]:
        """If there are several questions, its messages and any error say which one is meant."""
        if len(among) < 2:
            yield self
            return
        try:
            yield _Prefixed(self, prefix := f"Question {quoted(question)}: ")
        except AttnserveError as error:
            raise AttnserveError(f"{prefix}{error}", error.code) from error

    def cancel(self) -> None:
        """End work in another thread, when it next reports progress."""
        self._cancelled = True


class _Prefixed(Reporter):
    def __init__(self, whole: Reporter, prefix: str) -> None:
        super().__init__(lambda step, share: whole.progress(step, share or 0, share is not None))
        self._whole, self._prefix, self.warnings = whole, prefix, whole.warnings

    def info(self, message: str) -> None:
        self._whole.info(self._prefix + message)

    def warn(self, *messages: str) -> None:
        self._whole.warn(*(self._prefix + message for message in messages))


class LoudReporter(Reporter):
    """For a result that has no place for warnings. Without any handler, Python prints these."""

    _logger = logging.getLogger("attnserve.warnings")


class QuietReporter(Reporter):
    def info(self, message: str) -> None:
        pass

    def warn(self, *messages: str) -> None:
        pass
