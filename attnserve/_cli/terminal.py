"""Writing to a terminal. Users' text is never markup, and never an escape sequence."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import typer
from rich import box
from rich.columns import Columns
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from attnserve._system.reporter import Progress, logger
from attnserve._text.escaping import printable

_SECONDS_TO_ESTIMATE = 2

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(message: str = "", style: str = "") -> None:
    stdout.print(printable(message), style=style, soft_wrap=True)


def notify(message: str, style: str = "") -> None:
    stderr.print(printable(message, keep="\n"), style=style, soft_wrap=True)


def warn(message: str) -> None:
    notify(f"Warning: {message}", "yellow")


def cell(value: str | Sequence[str]) -> str:
    """A text, a label or several labels, cut to fit a table."""
    text = value if isinstance(value, str) else ", ".join(value) or "-"
    return text[:150] + "…" * (len(text) > 150)


def show_table(
    title: str, headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1
) -> None:
    """The first `left` columns hold words, and the rest hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    say()
    say(title, "bold")
    stdout.print(table)


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else notify)(record.getMessage())


class _ProgressBar:
    """A bar with the time left, on standard error. A log gets a line now and then instead."""

    def __init__(self) -> None:
        self.live = Live(
            console=stderr, transient=True, refresh_per_second=2, redirect_stdout=False
        )
        self._first = self._share = math.inf
        self._started = self._logged = 0.0

    def update(self, step: str, share: float | None) -> None:
        now, line = time.monotonic(), step
        # A new stage. What it did before its first call was set-up, or an earlier run's work.
        if (share or 0) < self._share:
            self._first, self._started, self._logged = share or 0, now, now
        self._share = share or 0
        if self._share == self._first:  # still being set up
            self._started = now
        elif share and now - self._started > _SECONDS_TO_ESTIMATE:
            seconds = (now - self._started) * (1 - share) / (share - self._first)
            line += f": {share:.0%}, {timedelta(seconds=round(seconds))} left"
        if stderr.is_terminal:
            bar = ProgressBar(None if share is None else 1, self._share, width=30)
            self.live.update(Columns([bar, Text(line)]))
            self.live.start()
        elif now - self._logged > 15:
            self._logged = now
            notify(line)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Print the library's notices and warnings. Yields its `progress` argument."""
    handler, level, bar = _NoticeHandler(), logger.level, _ProgressBar()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield bar.update
    finally:
        bar.live.stop()
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def interruptible(kept: bool = True) -> Iterator[None]:
    """Around a training, whose work so far is `kept`."""
    try:
        yield
    except KeyboardInterrupt:
        notify("Interrupted." + " The same command goes on from here." * kept)
        raise typer.Exit(130) from None
