"""Writing to a terminal. Users' text is never markup, and never an escape sequence."""

import time
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Self

import regex
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Controls, lone surrogates, and the marks that reorder what follows them.
_OBEYED = regex.compile(r"[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069\u2028\u2029]")

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)


def printable(text: str, keep: str = "") -> str:
    """The text with escapes in place of whatever a terminal would act on."""
    return _OBEYED.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def say(message: str = "", style: str = "") -> None:
    stdout.print(printable(message), style=style, soft_wrap=True)


def notify(message: str, style: str = "") -> None:
    stderr.print(printable(message, keep="\n"), style=style, soft_wrap=True)


def warn(message: str) -> None:
    notify(f"Warning: {message}", "yellow")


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


class ProgressBar:
    """A bar with the time left, on standard error. A log gets a line now and then instead."""

    def __init__(self, total: float | None, title: str) -> None:
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left" if total else ""),
            console=stderr,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=120,
            redirect_stdout=False,
            disable=not stderr.is_terminal,
        )
        self._task = self._bar.add_task(title, total=total)
        self._total, self._title = total, title
        self._done = self._skipped = 0.0
        self._started = self._logged = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if stderr.is_terminal:
            self._bar.stop()

    def describe(self, title: str) -> None:
        self._title = title
        self._bar.update(self._task, description=title)

    def skip(self, amount: float) -> None:
        """Count work that an earlier run did, which says nothing about speed."""
        self._skipped += amount
        self._bar.reset(self._task, completed=int(self._skipped + self._done))

    def advance(self, amount: float) -> None:
        if not self._done:  # what came before the first step was setting up
            self._started = self._logged = time.monotonic()
        self._done += amount
        self._bar.advance(self._task, amount)
        if not stderr.is_terminal and time.monotonic() - self._logged > 15:
            self._logged = time.monotonic()
            notify(self._title + self._time_left())

    def _time_left(self) -> str:
        if not self._total or not self._done:
            return ""
        reached = min(self._total, self._skipped + self._done)
        seconds = (time.monotonic() - self._started) * (self._total - reached) / self._done
        return f": {reached / self._total:.0%}, {timedelta(seconds=round(seconds))} left"
