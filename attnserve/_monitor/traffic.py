"""Texts without labels, each with its day if the file tells."""

from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from typing import Any, NamedTuple

from attnserve._data.examples import name_of
from attnserve._data.options import ReadOptions
from attnserve._data.unlabelled import reading_texts, sample_of
from attnserve._errors import counted
from attnserve._monitor.days import days_of, first_of_the_last
from attnserve._system.reporter import Reporter

MAX_TEXTS = 10_000


class Dated(NamedTuple):
    text: str
    day: date | None


def read_traffic(
    sources: list[Any],
    options: ReadOptions,
    reporter: Reporter,
    time_column: str | None = None,
    days: int | None = None,
) -> list[Dated]:
    """At most `MAX_TEXTS`, of the last so many `days`. Copies on one day count once."""
    with ExitStack() as stack:
        files, undated = [], 0
        for source in sources:
            table, _, rows = stack.enter_context(reading_texts(source, options, reporter))
            files.append((table, days_of(name_of(source), table, time_column, reporter), rows))
        every = (day_of(row.cells) for table, day_of, _ in files for row in table.rows())
        first = first_of_the_last(days, every) if days else date.min
        if days:
            reporter.info(f"Only the texts from {first} on are examined.")

        def wanted() -> Iterator[tuple[str, Dated]]:
            nonlocal undated
            for _, day_of, rows in files:
                for text, row in rows:
                    undated += (day := day_of(row.cells)) is None
                    if (day or date.min) >= first:
                        yield f"{day} {text}", Dated(text, day)

        found = [own for _, own in sample_of(wanted(), MAX_TEXTS, reporter)]
    if undated and any(own.day for own in found):
        fate = "are left out" if days else "count for no day"
        reporter.warn(f"Rows whose time cannot be read {fate}: {counted(undated, 'text')}.")
    return found
