"""A folder for each class, with a file for each text."""

from collections.abc import Iterator
from pathlib import Path

from attnserve._data.encoding import choose_encoding
from attnserve._data.source import LONGEST_FIELD
from attnserve._data.table import ReadOptions, Row, Table
from attnserve._errors import AttnserveError, listed

# IMDB's unlabelled reviews, and what archivers and file managers leave behind.
_NOT_DATA = {"unsup", "__macosx", "__pycache__", "thumbs.db", "desktop.ini"}
_SPLITS = {"train", "training", "test", "testing", "dev", "val", "valid", "validation"}


def _entries(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name.lower() not in _NOT_DATA
    )


def read_folders(root: Path, options: ReadOptions) -> Table:
    classes = [path for path in _entries(root) if path.is_dir()]
    files = [path for folder in classes for path in _entries(folder)]
    names = [folder.name for folder in classes]
    if not classes and not options.labelled:
        files = _entries(root)
    elif not files or {name.lower() for name in names} <= _SPLITS or all(map(Path.is_dir, files)):
        raise AttnserveError(
            f"{root} is not a folder of classes, each a folder of text files. It holds "
            f"{listed([path.name for path in _entries(root)]) or 'nothing'}. Name the folder or "
            "the file that has the rows."
        )

    def rows() -> Iterator[Row]:
        for path in files:
            place = path.relative_to(root).as_posix()
            text, fault = _read(path, options.encoding)
            yield Row(place, [text, path.parent.name if classes else "", place], fault)

    table = Table("a file for each text", ["text", "label", "file"], rows, size=len(files))
    if (root / "unsup").is_dir():
        table.notices.append("The folder 'unsup' is left out: it holds texts without a class.")
    return table


def _read(path: Path, encoding: str | None) -> tuple[str, str | None]:
    if not path.is_file():
        return "", "is not a file"
    # No character takes more than four bytes.
    if path.stat().st_size <= 4 * LONGEST_FIELD:
        content = path.read_bytes()
        try:
            text = content.decode(choose_encoding("", lambda: iter([content]), encoding))
        except AttnserveError:
            return "", "is not text in a known encoding (see --encoding)"
        if len(text) <= LONGEST_FIELD:
            return text.removeprefix("\ufeff"), None
    return "", f"is over the limit of {LONGEST_FIELD:,} characters"
