"""Workbooks: .xlsx, .xlsb, .xls and .ods."""

import re
import warnings
import zipfile
from contextlib import suppress
from typing import Any

from attnserve._data.grid import table_of_grid
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold
from attnserve._data.source import Source, check_unpacked_size
from attnserve._data.table import Row, Table, is_empty
from attnserve._errors import AttnserveError, first_line, listed, quoted

_LEADING_ZEROS = re.compile(rb'formatCode="00+"')
_MERGED_DOWN = re.compile(rb'number-rows-spanned="(?!1")')


def read_workbook(source: Source, options: ReadOptions) -> Table:
    import python_calamine as calamine

    has_codes = hidden_merges = False
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(source.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_unpacked_size(source.name, source.size, unpacked)
        if "content.xml" in archive.namelist():  # .ods, of which calamine reads no merged ranges
            hidden_merges = bool(_MERGED_DOWN.search(archive.read("content.xml")))
        has_codes = bool(_LEADING_ZEROS.search(archive.read("xl/styles.xml")))
    try:
        with source.open() as file, calamine.load_workbook(file) as book:
            visible = calamine.SheetVisibleEnum.Visible
            sheets = {
                sheet.name: _rows(book.get_sheet_by_name(sheet.name))
                for sheet in book.sheets_metadata
                if (
                    fold(sheet.name) == fold(options.sheet)
                    if options.sheet
                    else sheet.visible == visible
                )
            }
            titles = book.sheet_names
    except calamine.CalamineError as error:
        raise AttnserveError(
            f"{source.name} is a damaged workbook, has a password or a stray cell far from its "
            f"table, or is another kind of archive ({first_line(error)}). Unpack it, or save the "
            "table alone as .xlsx or CSV."
        ) from error
    if not sheets:
        raise AttnserveError(
            f"{source.name} has no such sheet. Give --sheet one of: {listed(titles)}."
        )
    title = max(sheets, key=lambda title: sum(bool(row.cells) for row in sheets[title]))
    rows = sheets.pop(title)
    if has_codes:
        _restore_leading_zeros(source, title, rows)
    table = table_of_grid(source.name, f"Excel sheet {quoted(title)}", lambda: iter(rows), options)
    table.unit, table.size, table.hidden_merges = "row", len(rows), hidden_merges
    if others := [other for other in sheets if sheets[other]]:
        table.notices.append(f"Other sheets are not read: {listed(others)}. --sheet chooses one.")
    return table


def _rows(sheet: Any) -> list[Row]:
    grid = sheet.to_python(skip_empty_area=False)
    # Cells that are merged down a column show their value beside each row. Across, it is a title.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and left < len(grid[0] if grid else ()):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    rows = [
        Row(number, list(map(_shown, cells)) if cells.count("") < len(cells) else [])
        for number, cells in enumerate(grid, 1)
    ]
    while rows and is_empty(rows[-1].cells):
        rows.pop()
    return rows


def _restore_leading_zeros(source: Source, title: str, rows: list[Row]) -> None:
    """The code 01 may be the number 1 in the format "00", and calamine reads no formats."""
    import openpyxl

    with source.open() as file, warnings.catch_warnings(action="ignore"):
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[title]
        sheet.reset_dimensions()  # some programs write a wrong size
        for row, cells in zip(rows, sheet.iter_rows(), strict=False):
            for column, (value, cell) in enumerate(zip(row.cells, cells, strict=False)):
                if isinstance(value, int) and set(cell.number_format or "") == {"0"}:
                    row.cells[column] = str(value).zfill(len(cell.number_format))


def _shown(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return int(value)
    return None if value == "" else value
