"""CSV, TSV and their kin: which separator, and which quotes. A strict parse is trusted."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from attnserve._data.grid import header_rank, table_of_grid
from attnserve._data.options import ReadOptions
from attnserve._data.source import LONGEST_FIELD
from attnserve._data.table import SAMPLE_ROWS, Row, Table
from attnserve._errors import AttnserveError

Lines = Callable[[], Iterator[str]]

# Rarest in prose first: of two that fit equally well, the earlier is the separator.
_SEPARATORS = {"_!_": "_!_", "\t": "tabs", "|": "bars", ";": "semicolons", ",": "commas"}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*[\r\n]*', re.IGNORECASE)
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")


class _QuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quoted: bool = True
    spaced: bool = False  # a space follows each separator, as people type
    quote: str = '"'
    escape: str | None = None  # before a quote inside a text, which is otherwise doubled
    splits: int = -1  # at most, in a line without quoting

    def split(self, line: str) -> list[str]:
        line = line.rstrip("\r\n")
        return line.split(self.separator, self.splits) if line else []

    def records(self, lines: Iterable[str], first_line: int = 1) -> Iterator[Row]:
        if not self.quoted or len(self.separator) > 1:
            yield from (Row(at, self.split(line)) for at, line in enumerate(lines, first_line))
            return
        csv.field_size_limit(LONGEST_FIELD)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.spaced,
            strict=True,
        )
        start = first_line
        try:
            for cells in reader:
                yield Row(start, cells)
                start = first_line + reader.line_num
        except csv.Error:
            raise _QuoteError(start) from None

    def sample(self, head: list[str]) -> list[list[str]]:
        """The rows of a file's first lines, up to the first fault."""
        rows: list[list[str]] = []
        with suppress(_QuoteError):
            rows.extend(row.cells for row in self.records(head) if "".join(row.cells).strip())
        return rows


def read_delimited(name: str, suffix: str, lines: Lines, options: ReadOptions) -> Table | None:
    """None if the file is plain lines of text, and not a table."""
    head = list(islice(lines(), SAMPLE_ROWS))
    declared = _SEPARATOR_LINE.fullmatch(head[0])
    skipped = int(declared is not None)
    head = head[skipped:]
    separator = options.separator or (declared and declared[1]) or _separator(head, suffix, options)
    if not separator:
        return None

    def body() -> Iterator[str]:
        return islice(lines(), skipped, None)

    dialect, notices = _dialect(head, separator)
    if separator == "\t" and not notices and (bare := _bare_quote_line(body, dialect)):
        dialect = replace(dialect, quoted=False)
        notices.append(f"Line {bare + skipped:,} has a bare quote, so quotes are read as text.")

    def records() -> Iterator[Row]:
        empty_lines = 0  # held back, since those at the very end are not rows
        try:
            for row in dialect.records(body(), 1 + skipped):
                assert isinstance(row.place, int)
                if not row.cells:
                    empty_lines += 1
                    continue
                yield from (Row(at, []) for at in range(row.place - empty_lines, row.place))
                empty_lines = 0
                yield row
        except _QuoteError as error:
            raise AttnserveError(
                f"{name}, line {error.line:,}: a quote there is not closed at the end of its "
                f"field, or the field is over the limit of {LONGEST_FIELD:,} characters. Close "
                'the quote, and write a quote inside a text as "", not with a backslash. Quote '
                "fields with double quotes, not single ones."
            ) from None

    described = f"separated by {_SEPARATORS.get(separator, repr(separator))}"
    table = table_of_grid(name, described, records, options, separator)
    table.notices += notices
    return table


def _dialect(head: list[str], separator: str) -> tuple[_Dialect, list[str]]:
    """The standard one, unless another makes more whole rows; and then a notice.

    `csv.Sniffer` takes the apostrophes and spaces of prose for syntax.
    """
    standard = _Dialect(separator, spaced=_is_spaced(head, separator))

    def whole_rows(dialect: _Dialect) -> int:
        widths = Counter(len(cells) for cells in dialect.sample(head) if len(cells) > 1)
        return max(widths.values(), default=0)

    if separator == " " and whole_rows(standard) < 0.9 * sum(bool(line.strip()) for line in head):
        return _Dialect(separator, quoted=False, splits=1), []
    if not whole_rows(standard) and len(standard.sample(head)) > 1:
        return standard, []  # one column, which another kind of quote would only split at commas
    dialects = [standard, *[replace(standard, quoted=False)] * (separator == "\t")]
    if sum(line.startswith("'") or f"{separator}'" in line for line in head) > len(head) / 2:
        dialects.insert(0, replace(standard, quote="'"))
    if any('\\"' in line or "\\'" in line for line in head):
        dialects += [replace(dialect, escape="\\") for dialect in dialects]
    if (best := max(dialects, key=whole_rows)) == standard or not best.quoted:
        return standard, []  # a TSV's bare quotes are looked for in the whole file
    kinds = {"fields in single quotes": best.quote == "'", "backslash escapes": best.escape}
    return best, [f"The file is read as having {' and '.join(filter(kinds.get, kinds))}."]


def _separator(head: list[str], suffix: str, options: ReadOptions) -> str | None:
    fits = {}
    for separator in _SEPARATORS:
        dialects = (_dialect(head, separator)[0], _Dialect(separator, quoted=False))
        fits[separator] = max(_fit(dialect.sample(head), options) for dialect in dialects)
    best = max(fits, key=fits.__getitem__)
    named, share = fits[best]
    first = next((line.strip().strip('"') for line in head if line.strip()), "")
    if named or options.text_columns or options.header is not None:
        return best if share else ","
    if options.labelled:
        return best if share >= 0.3 else None
    if suffix in TABLE_SUFFIXES:
        one_column = share < 0.8 or (header_rank([first], options) and best not in first)
        return ("," if suffix == ".csv" else "\t") if one_column else best
    # Sentences have commas, so a file of another name has to be plainly a table.
    return best if share >= 0.9 and best in ("_!_", "\t") else None


def _fit(rows: list[list[str]], options: ReadOptions) -> tuple[bool, float]:
    """Whether there is a header of known names, and the share of rows with the usual width."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return False, 0.0
    width, count = widths.most_common(1)[0]
    share = count / len(rows)
    headers = (cells for cells in rows[:20] if len(cells) > 1 and max(map(len, cells)) <= 80)
    named = share >= 0.3 and header_rank(next(headers, []), options) >= 2
    named = named or any(
        len(cells) == width and header_rank(cells, options) >= 4 for cells in rows[:20]
    )
    # Two rows that happen to parse prove less than a thousand.
    return named, share * (1 - 0.05 / len(rows))


def _is_spaced(head: list[str], separator: str) -> bool:
    """Only a quote after the space makes it matter; other spaces are left in their cells."""
    lines = [line for line in head if separator in line]
    spaced = sum(line.count(separator + " ") == line.count(separator) for line in lines)
    return spaced > 0.9 * len(lines) and any(separator + ' "' in line for line in lines)


def _bare_quote_line(body: Lines, dialect: _Dialect) -> int | None:
    """Where the strict parse of a TSV fails, provided that each of its lines is a whole row."""
    try:
        deque(dialect.records(body()), maxlen=0)
    except _QuoteError as error:
        widths = (len(dialect.split(line)) for line in body() if line.strip())
        if len(set(dropwhile((1).__eq__, widths))) <= 1:  # past any title
            return error.line
    return None
