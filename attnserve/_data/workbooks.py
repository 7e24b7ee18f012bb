"""Workbooks: .xlsx, .xlsb, .xls and .ods."""

import re
import warnings
import zipfile
import zlib
from contextlib import suppress
from typing import Any

from attnserve._data.grid import table_of_grid
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold
from attnserve._data.source import Source, check_unpacked_size
from attnserve._data.table import Row, Table, is_empty
from attnserve._errors import AttnserveError, first_line, listed, quoted

_LEADING_ZEROS = re.compile(rb'formatCode="00+"')
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml|content\.xml")
_XLSX_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
_ODS_PART = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)[ />][^<]*")
_ODS_MERGE = re.compile(rb'rows-spanned="(?!1")|covered-table-cell')  # which calamine misses
_REPEATED = re.compile(rb'-repeated="(\d{1,9})"')
_MAX_EMPTY_CELLS = 5_000_000


def read_workbook(source: Source, options: ReadOptions) -> Table:
    import python_calamine as calamine

    has_codes = hidden_merges = False
    with (
        suppress(zipfile.BadZipFile, zlib.error, KeyError),
        zipfile.ZipFile(source.path) as archive,
    ):
        unpacked = sum(member.file_size for member in archive.infolist())
        check_unpacked_size(source.name, source.size, unpacked)
        for name in filter(_SHEET.fullmatch, archive.namelist()):
            _check_extent(source.name, content := archive.read(name))
            hidden_merges |= bool(_ODS_MERGE.search(content))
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
            f"{source.name} is a damaged workbook, has a password, or is another kind of document "
            f"({first_line(error)}). Save the table alone as .xlsx or CSV."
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


def _check_extent(name: str, sheet: bytes) -> None:
    """calamine holds every cell from the first to the last, however few are filled."""
    filled = _XLSX_CELL.findall(sheet)
    count, height = len(filled), max((int(row) for _, row in filled), default=0)
    width = max((26 ** (len(x) - 1) * (x[0] - 64) for x in {x for x, _ in filled}), default=0)
    row = column = 0
    for part in _ODS_PART.finditer(sheet):
        times = int(found[1]) if (found := _REPEATED.search(part[0])) else 1
        row = row + times * (part[1] == b"-row") if part[1] else 0
        column = column + times if part[1] == b"-cell" else 0
        if b"office:value-type" in part[0]:
            count, height, width = count + 1, max(height, row), max(width, column)
    if height * width > _MAX_EMPTY_CELLS + 10 * count:
        raise AttnserveError(
            f"{name} has a stray cell far from its table, which reaches row {height:,}. Delete "
            "that cell, or save the table alone."
        )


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
