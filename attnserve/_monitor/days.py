"""The day of each row of a table, from times as people and programs write them."""

import heapq
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

from attnserve._data.profile import fold, name_rank
from attnserve._data.provenance import record_column
from attnserve._data.table import Table, cell_text, first_filled
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._system.reporter import Reporter

DayOf = Callable[[list[Any]], date | None]  # from a row's cells

_TIME_NAMES = frozenset(
    [
        "time",
        "date",
        "day",
        "timestamp",
        "datetime",
        "created",
        "received",
        "sent",
        "opened",
        "时间",
        "日期",
        "创建时间",
    ]
)
_OF_ITS_ARRIVAL = re.compile("creat|receiv|sent|open|submit|创建", re.IGNORECASE)
_OF_LATER_EVENTS = re.compile("due|updat|modif|clos|solv", re.IGNORECASE)
_STRAYS = 4  # so many texts may be dated wrongly, after all the others
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH, _YEAR = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*\.?", r"(?P<y>\d{4}|\d\d)(?![\d:])"
_PLAIN_FORMS = [
    re.compile(form, re.ASCII | re.IGNORECASE)
    for form in (
        r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)(?!\d)",
        r"(?P<y>20\d\d)(?P<m>\d\d)(?P<d>\d\d)(?!\d)",
        rf"(?P<d>\d\d?)\.(?P<m>\d\d?)\.{_YEAR}",
        rf"(?:[a-z]+,? )?(?P<d>\d\d?)[-/ ]{_MONTH}[-/ ]{_YEAR}",
        rf"(?:[a-z]+,? )?{_MONTH} +(?P<d>\d\d?),? (?:[\d:]+ \S+ )?(?P<y>\d{{4}})",
    )
]
_EITHER_ORDER = re.compile(rf"(\d\d?)[-/](\d\d?)[-/]{_YEAR}", re.ASCII)
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3})?(?:\.\d+)?", re.ASCII)  # in seconds or milliseconds
_FAULT = "cannot be read, or could each be two days. Write them as in 2026-03-31."


def newest_of(days: Iterable[date | None]) -> date | None:
    """But for a few strays."""
    return min(heapq.nlargest(_STRAYS + 1, filter(None, days)), default=None)


def first_of_the_last(days: int, each: Iterable[date | None]) -> date:
    if not (newest := newest_of(each)):
        raise AttnserveError("--days needs a column of times that can be read. See --time-column.")
    return newest - timedelta(min(days, newest.toordinal()) - 1)


def days_of(name: str, table: Table, given: str | None, reporter: Reporter) -> DayOf:
    """By the `given` column, or else by one whose name and cells are those of a time."""
    given = given or (record_column("time", table.columns) if table.is_record else None)
    ranks = [fold(x) == fold(given) if given else name_rank(x, _TIME_NAMES) for x in table.columns]
    named = [at for at, rank in enumerate(ranks) if rank]
    named = [at for at in named if given or not _OF_LATER_EVENTS.search(table.columns[at])]
    named.sort(key=lambda at: (not _OF_ITS_ARRIVAL.search(table.columns[at]), -ranks[at]))
    if given and not named:
        raise AttnserveError(
            f"{name} has no column {quoted(given)}. It has {listed(table.columns)}."
        )
    sample = [row.cells for row in first_filled(table.rows())]
    for at in named:
        filled = [cells for cells in sample if cell_text(cells[at]).strip()]
        is_in_doubt = any(_EITHER_ORDER.match(cell_text(cells[at]).strip()) for cells in filled)
        day_of = partial(_day_in, at, _is_day_first(table, at) if is_in_doubt else None)
        if 2 * sum(bool(day_of(cells)) for cells in filled) > len(filled):
            reporter.info(f"Each text's day is read from {quoted(table.columns[at])}.")
            return day_of
    # Not of a column such as "sent by".
    numbered = [
        x for x in named if given or any(re.match(r"\W*\d", cell_text(row[x])) for row in sample)
    ]
    for column in (quoted(table.columns[at]) for at in numbered[:1]):
        if given:
            raise AttnserveError(f"The times in {column} {_FAULT}")
        reporter.warn(f"No days are shown, since the times in {column} {_FAULT}")
    return lambda _: None


def _is_day_first(table: Table, at: int) -> bool | None:
    """Only a number over 12 somewhere in the column can tell."""
    each = (_EITHER_ORDER.match(cell_text(row.cells[at]).strip()) for row in table.rows())
    signs = {place for found in each if found for place in (1, 2) if int(found[place]) > 12}
    return signs == {1} if len(signs) == 1 else None


def _day_in(at: int, is_day_first: bool | None, cells: list[Any]) -> date | None:
    """As it is written, in whatever time zone."""
    written = cell_text(cells[at]).strip()
    if found := _UNIX_TIME.fullmatch(written):
        return datetime.fromtimestamp(int(found[1]), UTC).date()
    if found := next(filter(None, (form.match(written) for form in _PLAIN_FORMS)), None):
        day, month, year = found.group("d", "m", "y")
    elif is_day_first is not None and (found := _EITHER_ORDER.match(written)):
        day, month, year = found.group(*((1, 2, 3) if is_day_first else (2, 1, 3)))
    else:
        return None
    number = int(month) if month.isdigit() else 1 + _MONTHS.index(month.lower())
    with suppress(ValueError):
        return date(int(year) + 2000 * (len(year) == 2), number, int(day))
    return None
