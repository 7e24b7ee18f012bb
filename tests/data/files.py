"""Writing small data files, and reading them back."""

import json

import openpyxl

from attnserve._data.labelled import read_examples
from attnserve._data.options import ReadOptions


def saved(folder, content, name="data.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def read(path, **options):
    return read_examples(path, ReadOptions(**options))


def rows_of(path, **options):
    examples = read(path, **options)
    return list(zip(examples.texts, examples.labels, strict=True))


def workbook(path, rows, **other_sheets):
    book = openpyxl.Workbook()
    for sheet, its_rows in [
        (book.active, rows),
        *((book.create_sheet(n), r) for n, r in other_sheets.items()),
    ]:
        for row in its_rows:
            sheet.append(row)
    book.save(path)
    return path


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def label_studio(number, text, labels):
    result = [{"type": "choices", "from_name": "topic", "value": {"choices": labels}}]
    return {
        "id": number,
        "annotations": [{"result": result if labels else [], "was_cancelled": False}],
        "data": {"text": text},
        "created_at": f"2026-05-01T10:{number:02}:00.123456Z",
        "updated_by": number % 3,
    }
