"""A data file's bytes, whether plain, packed or on standard input. Each can be read twice."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from attnserve._data.encoding import undecodable
from attnserve._errors import AttnserveError, listed
from attnserve._system.files import scratch_file, writing_to

STANDARD_INPUT = Path("-")
# Characters in one field, or in one line of a text file.
LONGEST_FIELD = 10_000_000
BLOCK = 2**20

ZIP = b"PK\x03\x04"
_LITTER = re.compile(r"(?i)|\..*|__\w+|thumbs\.db|desktop\.ini|.*\.msf|table_of_contents")


def check_unpacked_size(name: str, packed: int, unpacked: int) -> None:
    """Real text packs 3 to 10 times. Far beyond that, a small file would fill the machine."""
    if unpacked > max(512 * 2**20, 100 * packed):
        raise AttnserveError(
            f"{name} unpacks to over 512 MiB and over 100 times its size, which is the limit. "
            "If the file is genuine, save it as a plain CSV or JSON Lines file."
        )


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    suffix: str  # lower case, and of the file in any archive
    path: Path  # the plain bytes
    size: int

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def blocks(self) -> Iterator[bytes]:
        with self.open() as file:
            yield from iter(lambda: file.read(BLOCK), b"")

    def lines(self, encoding: str) -> Iterator[str]:
        """With their ends, which may be LF, CRLF or CR."""
        number = 0
        with io.TextIOWrapper(self.open(), encoding, newline="") as file:
            try:
                while line := file.readline(LONGEST_FIELD + 1):
                    number += 1
                    if len(line) > LONGEST_FIELD:
                        raise field_too_long(self.name, f"line {number:,}")
                    # Files that were joined end to end have a byte-order mark at each joint.
                    yield line.removeprefix("\ufeff")
            except UnicodeError as error:
                raise undecodable(self.name, encoding, error, number) from None


def field_too_long(name: str, place: str) -> AttnserveError:
    return AttnserveError(
        f"{name}, {place}, is over the limit of {LONGEST_FIELD:,} characters. Split or shorten it."
    )


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Pipes and packed files are first copied to a temporary file, which keeps memory flat."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    with ExitStack() as stack:

        def temporary() -> Path:
            return stack.enter_context(scratch_file(Path(tempfile.gettempdir(), "attnserve")))

        if path == STANDARD_INPUT or not path.is_file():
            pipe = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
            path = temporary()
            with writing_to(path), path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        try:
            if packed := _packed(path, name, stack):
                size, path = path.stat().st_size, temporary()
                with writing_to(path), path.open("wb") as plain:
                    while block := packed[1].read(BLOCK):
                        plain.write(block)
                        check_unpacked_size(name, size, plain.tell())
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
            message = f"{name} is a damaged, cut or locked archive. Copy it again, or unpack it."
            raise AttnserveError(message) from error
        suffix = Path((packed[0] if packed else name).lower()).suffix
        yield Source(name, suffix, path, path.stat().st_size)


def _packed(path: Path, name: str, stack: ExitStack) -> tuple[str, Any] | None:
    """The one file in a gzip or zip archive, with its name. A workbook is a zip of its own kind."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic.startswith(b"\x1f\x8b"):
        return name.lower().removesuffix(".gz"), stack.enter_context(gzip.open(path))
    if magic != ZIP:
        return None
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [x for x in archive.namelist() if not any(map(is_litter, x.split("/")))]
    if any(x.startswith("xl/") or x == "content.xml" for x in names):
        return None
    if len(names) != 1:
        raise AttnserveError(
            f"{name} is a zip archive of {len(names):,} files: {listed(names)}. Unpack it, and "
            "name the files or the folder with the rows."
        )
    return names[0], stack.enter_context(archive.open(names[0]))


def is_litter(name: str) -> bool:
    """What archivers, file managers and mail programs leave behind."""
    return _LITTER.fullmatch(name) is not None
