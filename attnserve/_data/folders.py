"""Folders: one for each class, of texts or mail; a file for each class; or a table in parts."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from attnserve._data.encoding import choose_encoding, decoded
from attnserve._data.mail import is_mail, mail_rows
from attnserve._data.options import ReadOptions
from attnserve._data.source import BLOCK, LONGEST_FIELD, is_litter
from attnserve._data.table import Row, Table
from attnserve._errors import AttnserveError, listed, quoted

_CLASS_FILE = re.compile(r"[^.]*[^.\d](?:\.txt|\.mbox)?", re.IGNORECASE)  # not doc17.txt
_TABLE_FILE = re.compile(r"(?i).*\.(?:csv|tsv|jsonl|parquet|xlsx?)(?:\.gz)?")
_SPLITS = {"train", "training", "test", "testing", "dev", "val", "valid", "validation"}


def _entries(folder: Path) -> list[Path]:
    """A Maildir keeps its messages one level down. IMDB's "unsup" is no class."""
    found = sorted(x for x in folder.iterdir() if not is_litter(x.name) and x.name != "unsup")
    if (folder / "cur").is_dir() and (folder / "new").is_dir():
        return [*_entries(folder / "cur"), *_entries(folder / "new")]
    return found


def read_parts(root: Path, read: Callable[[Path], Table]) -> Table | None:
    """As Spark and pyarrow write a table. A folder such as `label=billing` is a column too."""
    found = sorted(x.relative_to(root) for x in root.rglob("*") if x.is_file())
    files = [x for x in found if not any(is_litter(y) or y[0] == "_" for y in x.parts)]
    if not files or not all(x.suffix == ".parquet" or x.name.startswith("part-") for x in files):
        return None
    if {x.stem.lower() for x in files} & _SPLITS or not all(
        "=" in y for x in files for y in x.parts[:-1]
    ):
        return None
    parts = {path: read(root / path) for path in files if (root / path).stat().st_size}
    keys = {x: dict(unquote(y).split("=", 1) for y in x.parts[:-1]) for x in parts}
    columns = list({name: None for x in parts for name in (*parts[x].columns, *keys[x])})

    def rows() -> Iterator[Row]:
        for path, part in parts.items():
            shared = {k: v for k, v in keys[path].items() if v != "__HIVE_DEFAULT_PARTITION__"}
            for place, cells, fault in part.rows():
                record = dict(zip(part.columns, cells, strict=True)) | shared
                yield Row(f"{path}, {part.where(place)}", list(map(record.get, columns)), fault)

    size = sum(part.size or 0 for part in parts.values())
    table = next(iter(parts.values()), None)
    return table and replace(table, columns=columns, rows=rows, unit="place", size=size)


def read_folders(root: Path, options: ReadOptions) -> Table:
    choose_encoding(b"", options.encoding)  # so that an unknown one is not each file's fault
    if not (entries := _entries(root)):
        raise AttnserveError(f"The folder {root} is empty.")
    files = {x: folder.name for folder in filter(Path.is_dir, entries) for x in _entries(folder)}
    if by_file := not files:
        files = {path: path.stem * options.labelled for path in entries}
    by_line, names = by_file and options.labelled, {name.lower() for name in files.values()}
    misnamed = by_line and not all(_CLASS_FILE.fullmatch(path.name) for path in files)
    misnamed |= any(_TABLE_FILE.fullmatch(path.name) for path in files) and by_file
    if misnamed or names <= _SPLITS or all(map(Path.is_dir, files)):
        raise AttnserveError(
            f"{root} is not a folder of classes, each a folder of texts or a file of them. It "
            f"holds {listed([x.name for x in entries])}. Name the folder or the file "
            "that has the rows."
        )
    rows, notices = [], []
    for path, label in files.items():
        name = path.relative_to(root).as_posix()
        found = list(_texts(path, options.encoding, by_line, guesses := list[str]()))
        for number, text, fault in found:
            place = name if len(found) == 1 else f"{name}, {number}"
            rows.append(Row(place, [text, label.removesuffix(".mbox"), name], fault))
        notices += [f"In {quoted(name)}, and perhaps in later files: {x}" for x in guesses]
    del notices[1:]
    if (root / "unsup").is_dir():
        notices.append("The folder 'unsup' is left out: it holds texts without a class.")
    described = f"a file for each {'class' if by_line else 'text or mailbox'}"
    table = Table(described, ["text", "label", "file"], lambda: iter(rows), unit="file")
    return replace(table, size=len(rows), notices=notices, text_among=[0], labels_among=[1])


def _texts(
    path: Path, encoding: str | None, by_line: bool, guesses: list[str]
) -> Iterator[tuple[str, str, str | None]]:
    """Each with its place in the file, and why it cannot be used."""
    if not path.is_file():
        yield "", "", "is not a file"
        return
    with path.open("rb") as file:
        content = file.read(4 * LONGEST_FIELD + 4)  # no character takes more than four bytes
    if is_mail(path.suffix.lower(), content[:BLOCK]):
        yield from ((f"message {x.place}", x.cells[0], x.fault) for x in mail_rows(path))
        return
    try:
        encoding, guesses[:] = choose_encoding(content, encoding)
        text = decoded("", content, encoding)
    except AttnserveError:
        text = "\0"
    if "\0" in text[:1000]:
        yield "", "", "is not a text file in a known encoding (see --encoding)"
    elif len(text) > LONGEST_FIELD:
        yield "", "", f"is over the limit of {LONGEST_FIELD:,} characters"
    else:
        lines = enumerate(text.splitlines() if by_line else [text], 1)
        yield from ((f"line {n}", x, None) for n, x in lines if x.strip() or not by_line)
