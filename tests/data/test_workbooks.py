"""What a spreadsheet shows is what is read."""

import openpyxl
import pandas
import xlwt

from tests.data.files import read, rows_of
from tests.helpers import refusal, tickets

ROWS = tickets(24)


def test_a_number_that_excel_shows_with_leading_zeros_keeps_them(tmp_path):
    book = openpyxl.Workbook()
    for number, (text, _) in enumerate(ROWS, 2):
        book.active.cell(number, 2, text)
        book.active.cell(number, 3, number % 3).number_format = "000"
    book.save(tmp_path / "d.xlsx")
    assert read(tmp_path / "d.xlsx").classes == ["000", "001", "002"]


def test_old_and_open_workbooks_and_merged_cells(tmp_path):
    pandas.DataFrame(ROWS, columns=["text", "label"]).to_excel(
        tmp_path / "d.ods", index=False, engine="odf"
    )
    old, new, by_label = xlwt.Workbook(), openpyxl.Workbook(), sorted(ROWS, key=lambda row: row[1])
    sheet = old.add_sheet("rows")
    for number, row in enumerate([("text", "label"), *ROWS]):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    old.save(tmp_path / "d.xls")
    for row in [("text", "label"), *by_label]:
        new.active.append(row)
    for first in (2, 10, 18):
        new.active.merge_cells(f"B{first}:B{first + 7}")
    new.save(tmp_path / "d.xlsx")
    assert [rows_of(tmp_path / f"d.{end}") for end in ("ods", "xls")] == [ROWS, ROWS]
    assert rows_of(tmp_path / "d.xlsx") == by_label


def test_merged_labels_in_ods_are_not_taken_for_missing_ones(tmp_path):
    frame = pandas.DataFrame(ROWS, columns=["text", "label"]).sort_values("label")
    frame.set_index(["label", "text"]).assign(n=1).to_excel(tmp_path / "d.ods", engine="odf")
    assert "has merged cells" in refusal("inspect", tmp_path / "d.ods")
