"""Texts without labels, each with its day if the file tells."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from attnserve._data.examples import name_of
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold, name_rank
from attnserve._data.provenance import record_column
from attnserve._data.table import Table, cell_text, first_filled
from attnserve._data.unlabelled import reading_texts, sample_of
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._system.reporter import Reporter

MAX_TEXTS = 10_000

_TIME_NAMES = frozenset(
    "time date day timestamp datetime created received sent opened submitted".split()  # noqa: SIM905
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d).*", re.ASCII)
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3})?(?:\.\d+)?", re.ASCII)  # in seconds or milliseconds
_FORM = "Write them with the year first, as in 2026-03-31."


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
            files.append((table, _time_column(name_of(source), table, time_column, reporter), rows))
        first = date.min
        if days:
            every = (_day_in(row.cells, at) for table, at, _ in files for row in table.rows())
            if not (newest := max(filter(None, every), default=None)):
                raise AttnserveError("--days needs each text's time. Give --time-column.")
            first = newest - timedelta(min(days, newest.toordinal()) - 1)

        def wanted() -> Iterator[tuple[str, Dated]]:
            nonlocal undated
            for _, at, rows in files:
                for text, row in rows:
                    undated += (day := _day_in(row.cells, at)) is None
                    if (day or date.min) >= first:
                        yield f"{day} {text}", Dated(text, day)

        found = [own for _, own in sample_of(wanted(), MAX_TEXTS, reporter)]
    if undated and any(own.day for own in found):
        fate = "are left out" if days else "count for no day"
        reporter.warn(f"Those whose time cannot be read {fate}: {counted(undated, 'text')}.")
    return found


def _time_column(name: str, table: Table, given: str | None, reporter: Reporter) -> int | None:
    if table.is_record and not given:
        return table.columns.index(record_column("time", table.columns))
    ranks = [fold(x) == fold(given) if given else name_rank(x, _TIME_NAMES) for x in table.columns]
    named = sorted((at for at, rank in enumerate(ranks) if rank), key=lambda at: -ranks[at])
    if given and not named:
        raise AttnserveError(
            f"{name} has no column {quoted(given)}. It has {listed(table.columns)}."
        )
    sample = [row.cells for row in first_filled(table.rows())]
    for at in named:
        filled = [cells for cells in sample if cell_text(cells[at]).strip()]
        if 2 * sum(bool(_day_in(cells, at)) for cells in filled) > len(filled):
            reporter.info(f"Each text's day is read from {quoted(table.columns[at])}.")
            return at
    for column in (quoted(table.columns[at]) for at in named[:1]):
        if given:
            raise AttnserveError(f"The times in {column} cannot be read. {_FORM}")
        reporter.warn(f"The times in {column} cannot be read, so no days are shown. {_FORM}")
    return None


def _day_in(cells: list[Any], at: int | None) -> date | None:
    """As it is written, in whatever time zone. 03/04/2026 is none, since it could be two days."""
    written = "" if at is None else cell_text(cells[at]).strip()
    with suppress(ValueError, OverflowError):
        if found := _YEAR_FIRST.fullmatch(written):
            return date(*map(int, found.groups()))
        if found := _UNIX_TIME.fullmatch(written):
            return datetime.fromtimestamp(int(found[1]), UTC).date()
        return parsedate_to_datetime(written).date()
    return None
