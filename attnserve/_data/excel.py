"""Excel workbooks (.xlsx)."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any

from attnserve._data.grid import table_of_grid
from attnserve._data.profile import fold
from attnserve._data.source import Source, check_unpacked_size
from attnserve._data.table import ReadOptions, Row, Table, is_empty
from attnserve._errors import AttnserveError, first_line, listed, quoted

_LAST_ROW = 1_048_576  # Excel's limit


def read_excel(source: Source, options: ReadOptions) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(source.path) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        if "xl/workbook.xml" not in sizes:
            raise AttnserveError(
                f"{source.name} is a zip archive, but no .xlsx workbook. Unpack it, or save the "
                "sheet as .xlsx or CSV."
            )
        check_unpacked_size(source.name, source.size, sum(sizes.values()))
        with (
            source.open() as file,
            warnings.catch_warnings(action="ignore"),  # about styles and other things not read
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            title, rows, others = _chosen_sheet(source.name, book.worksheets, options.sheet)
    except AttnserveError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise AttnserveError(
            f"{source.name} is a damaged workbook ({first_line(error)}). Save it again."
        ) from error

    table = table_of_grid(source.name, f"Excel sheet {quoted(title)}", lambda: iter(rows), options)
    table.unit, table.size = "row", len(rows)
    if others:
        table.notices.append(f"Other sheets are not read: {listed(others)}. --sheet chooses one.")
    return table


def _chosen_sheet(
    name: str, sheets: list[Any], asked: str | None
) -> tuple[str, list[Row], list[str]]:
    """The one that was asked for, or else the visible one with the most rows."""
    if asked is None:
        candidates = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    else:
        candidates = [sheet for sheet in sheets if fold(sheet.title) == fold(asked)]
    if not candidates:
        titles = listed([sheet.title for sheet in sheets])
        raise AttnserveError(f"{name} has no such sheet. Give --sheet one of: {titles}.")
    rows = {sheet.title: _rows(sheet) for sheet in candidates}
    title = max(rows, key=lambda title: sum(bool(row.cells) for row in rows[title]))
    return title, rows[title], [other for other in rows if other != title and rows[other]]


def _rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut the sheet
    rows = [
        Row(number, list(_values(cells)))
        for number, cells in zip(range(1, _LAST_ROW + 1), sheet.iter_rows(), strict=False)
    ]
    for row in rows:
        while row.cells and row.cells[-1] is None:
            row.cells.pop()
    while rows and is_empty(rows[-1].cells):
        rows.pop()
    # A sheet has no ragged rows: a note to the right of the table is a column without a name.
    width = max((len(row.cells) for row in rows), default=0)
    for row in rows:
        if row.cells and width * len(rows) <= 50_000_000:
            row.cells.extend([None] * (width - len(row.cells)))
    return rows


def _values(cells: Any) -> Iterator[Any]:
    """Cells as Excel shows them."""
    from openpyxl.utils.escape import unescape

    for cell in cells:
        value = cell.value
        if isinstance(value, bool):
            value = str(value).upper()
        elif isinstance(value, str):
            value = None if cell.data_type == "e" else unescape(value)  # "e" is #N/A and its kin
        elif isinstance(value, datetime) and value.time() == time():
            value = value.date()
        elif isinstance(value, int) and set(cell.number_format) == {"0"}:
            padded = str(value).zfill(len(cell.number_format))  # the code 01, formatted as "00"
            value = value if padded == str(value) else padded
        yield value
