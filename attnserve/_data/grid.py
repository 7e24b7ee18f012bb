"""From rows of cells to a table: the title above the header, the header, and ragged rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from attnserve._data.exports import survey_header
from attnserve._data.options import ReadOptions
from attnserve._data.profile import LABEL_NAMES, TEXT_NAMES, Profile, fold, is_number, name_rank
from attnserve._data.table import Row, Table, cell_text, first_filled, is_empty
from attnserve._errors import AttnserveError, listed, quoted

_MAX_TITLE_ROWS = 20
_SENTENCE = re.compile(r"(?:\s+\S+){4}|[.!。！？]\s*$")
_NOVEL, _UNLIKE = 1, 2  # how a cell stands out from its column
_MAX_COLUMNS = 16_384  # Excel's limit


def check_column_count(name: str, count: int) -> None:
    if count > _MAX_COLUMNS:
        raise AttnserveError(f"{name} has over {_MAX_COLUMNS:,} columns, which is the limit.")


def header_rank(cells: list[str], options: ReadOptions) -> int:
    """How strongly these cells' names say that they are a header. From 2 on, they are one."""
    asked = (*options.text_columns, *options.usual_text_columns, *options.label_columns)
    names = TEXT_NAMES | LABEL_NAMES | {fold(name) for name in asked if not name.isdigit()} - {""}
    return sum(name_rank(cell, names) for cell in cells)


def table_of_grid(
    name: str,
    description: str,
    records: Callable[[], Iterator[Row]],
    options: ReadOptions,
    separator: str = " ",
) -> Table:
    """`separator` joins the cells of a row that has too many, so that none is lost."""
    sample = first_filled(records())
    if not sample:
        raise AttnserveError(f"{name} has no rows.")
    check_column_count(name, max(len(row.cells) for row in sample))
    texts = [list(map(cell_text, row.cells)) for row in sample]
    if survey := options.header is not False and survey_header(texts):
        texts[0], header_rows, questions = survey
        top, named, further = 0, True, [row.place for row in sample[1:header_rows]]
    else:
        (top, named), further, questions = _find_top(name, texts, options), [], []
    header = [cell.strip() for cell in texts[top]] if named else []
    width = len(header) or Counter(map(len, texts[top:])).most_common(1)[0][0]
    columns = unique_names([*header, *[""] * (width - len(header))])
    top_place, folded_header = sample[top].place, list(map(fold, header))

    # Sorting a sheet can leave its header below the first rows, which are then no title.
    above = [index for index in range(top) if len(texts[index]) == width]
    belongs = (_differs_from_rows(texts[index], texts[top + 1 :]) == 0 for index in above)
    above = above if named and any(belongs) else []

    def rows() -> Iterator[Row]:
        remaining = records()
        first = next(row for row in remaining if row.place == top_place)
        yield from (
            (sample[index] for index in above) if named else [_fitted(first, width, separator)]
        )
        for row in (row for row in remaining if row.place not in further):
            repeated = named and row.cells[:1] == sample[top].cells[:1]
            if repeated and [fold(cell_text(cell)) for cell in row.cells] == folded_header:
                row = row._replace(fault="repeats the header")
            elif not named and options.header is None and _is_plainly_a_header(row.cells):
                row = row._replace(fault="looks like a header")
            yield row if len(row.cells) == width else _fitted(row, width, separator)

    table = Table(description + ("" if named else ", no header"), columns, rows, named)
    table.text_among = table.labels_among = questions
    table.headings, table.has_title = texts[top] if named else [], top > len(above)
    if titles := [" ".join(texts[index]).strip() for index in range(top) if index not in above]:
        table.notices.append(
            f"Taken for a title above the table, and left out: {listed(titles)}. If there is no "
            "title and no header, add --no-header."
        )
    if named and not survey and not header_rank(header, options):
        table.notices.append(
            f"{quoted(separator.join(header))} is taken for a header. If it is a row, add "
            "--no-header."
        )
    return table


def _is_plainly_a_header(cells: list[Any]) -> bool:
    names = {cell.lower() for cell in cells if isinstance(cell, str) and len(cell) < 20}
    return len(names) == len(cells) and bool(names & TEXT_NAMES and names & LABEL_NAMES)


def _fitted(row: Row, width: int, separator: str) -> Row:
    cells = row.cells
    if is_empty(cells[width:]):
        return row._replace(cells=cells[:width] + [""] * (width - len(cells)))
    joined = separator.join(map(cell_text, cells[width - 1 :]))
    # In a table of one column, a separator can only be part of the text.
    fault = "has more cells than there are columns" if width > 1 else None
    return Row(row.place, [*cells[: width - 1], joined], fault)


def unique_names(names: list[str]) -> list[str]:
    """A column without a name goes by its number."""
    seen: Counter[str] = Counter()
    unique = []
    for number, name in enumerate(names, 1):
        candidate = name = name or str(number)
        while seen[candidate]:
            seen[name] += 1
            candidate = f"{name}_{seen[name]}"
        seen[candidate] += 1
        unique.append(candidate)
    return unique


def _find_top(name: str, texts: list[list[str]], options: ReadOptions) -> tuple[int, bool]:
    """Which row the table starts with, and whether that row is a header."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in texts]
    usual = Counter(filled[len(filled) // 2 :]).most_common(1)[0][0]
    # A title has fewer cells than a row.
    wide = [i for i, count in enumerate(filled[:_MAX_TITLE_ROWS]) if count >= min(2, usual)] or [0]
    if options.header is False:
        return 0, False
    # Rows such as "Exported on, 1 May" may stand between a title and a header of known names.
    ranks = {i: header_rank(texts[i], options) for i in wide if _could_be_names(texts[i])}
    best = max(ranks, key=ranks.__getitem__, default=0)
    known = ranks.get(best, 0) >= (2 if best == wide[0] or filled[best] > filled[wide[0]] else 3)
    if known and _differs_from_rows(texts[best], texts[best + 1 :]) != 0:
        return best, True
    top = next((i for i in wide if filled[i] > usual / 2), wide[0])
    first, difference = texts[top], _differs_from_rows(texts[top], texts[top + 1 :])
    if options.header or (difference and _could_be_names(first, 1000)):
        # A sentence beside a label that is seen nowhere else may be a question, or a text.
        if not options.header and difference == _NOVEL and any(map(_SENTENCE.search, first)):
            raise AttnserveError(
                f"The first row of {name} may be a header or a text: {listed(first)}. Add "
                "--header or --no-header."
            )
        return top, True
    # Without a header, a first row with only its text is a row to classify, and not a title.
    return (top if options.labelled else 0), False


def _could_be_names(cells: list[str], longest: int = 80) -> bool:
    names = [cell.strip() for cell in cells if cell.strip()]
    if names == [str(number) for number in range(max(2, len(names)))]:
        return True  # what pandas writes for columns that have no names
    return not any(len(name) > longest or is_number(name) for name in names)


def _differs_from_rows(cells: list[str], below: list[list[str]]) -> int | None:
    """How far these cells stand out from their columns. 0 if they belong there."""
    differences = []
    for index, cell in ((i, cell.strip()) for i, cell in enumerate(cells[:100]) if cell.strip()):
        column = Profile(row[index] for row in below if index < len(row) and row != cells)
        of_numbers, has_digits = column.numeric or column.dates_or_ids, any(map(str.isdigit, cell))
        if column.categorical and fold(cell) in column.counts:
            if not is_number(cell):
                return 0
        elif (of_numbers and not has_digits) or (column.categorical and cell[-1] in "?？:："):
            differences.append(_UNLIKE)
        elif (column.categorical and column.novelty < 0.1) or (
            column.counts and is_number(cell) != column.numeric
        ):
            differences.append(_NOVEL)
    return max(differences, default=None)
