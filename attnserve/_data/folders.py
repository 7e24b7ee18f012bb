"""A folder for each class, with a file for each text or e-mail."""

import email.policy
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from attnserve._data.encoding import choose_encoding, decoded
from attnserve._data.options import ReadOptions
from attnserve._data.source import LONGEST_FIELD
from attnserve._data.table import Row, Table
from attnserve._errors import AttnserveError, listed, quoted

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
    choose_encoding(b"", options.encoding)  # so that an unknown one is not each file's fault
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

    guessed: list[str] = []

    def rows() -> Iterator[Row]:
        for path in files:
            place = path.relative_to(root).as_posix()
            text, fault, guesses = _read(path, options.encoding)
            if guesses and not guessed:
                guessed.append(place)
                table.notices.append(
                    f"In {quoted(place)}, and perhaps in later files: {guesses[0]}"
                )
            yield Row(place, [text, path.parent.name if classes else "", place], fault)

    table = Table(
        "a file for each text", ["text", "label", "file"], rows, unit="file", size=len(files)
    )
    if (root / "unsup").is_dir():
        table.notices.append("The folder 'unsup' is left out: it holds texts without a class.")
    return table


def _read(path: Path, encoding: str | None) -> tuple[str, str | None, list[str]]:
    """The text, why it cannot be used, and any notice of a guessed encoding."""
    if not path.is_file():
        return "", "is not a file", []
    too_long: tuple[str, str, list[str]] = (
        "",
        f"is over the limit of {LONGEST_FIELD:,} characters",
        [],
    )
    if path.stat().st_size > 4 * LONGEST_FIELD:  # no character takes more than four bytes
        return too_long
    content, start = path.read_bytes(), ""
    if path.suffix.lower() == ".eml":
        message = email.message_from_bytes(content, policy=email.policy.default)
        body, subject = message.get_body(("plain", "html")), message.get("subject", "")
        start = f"{subject}\n" if subject else ""
        content = cast(bytes, body.get_payload(decode=True)) if body is not None else b""
        encoding = encoding or (None if body is None else body.get_content_charset())
    try:
        chosen, notices = choose_encoding(content, encoding)
        text = start + decoded("", content, chosen)
    except AttnserveError:
        return "", "is not text in a known encoding (see --encoding)", []
    if "\0" in text[:1000]:
        return "", "is not a text file", []
    return (text, None, notices) if len(text) <= LONGEST_FIELD else too_long
