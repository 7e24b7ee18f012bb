"""A data file's bytes, whether plain, gzipped or on standard input. Each can be read twice."""

import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from attnserve._data.encoding import undecodable
from attnserve._errors import AttnserveError
from attnserve._system.files import writing_to

STANDARD_INPUT = Path("-")
# Characters in one field, or in one line of a text file.
LONGEST_FIELD = 10_000_000
BLOCK = 2**20

_GZIP = b"\x1f\x8b"


def check_unpacked_size(name: str, packed: int, unpacked: int) -> None:
    """Real text packs 3 to 10 times. Far beyond that, a small file would fill the machine."""
    if unpacked > max(512 * 2**20, 100 * packed):
        raise AttnserveError(
            f"{name} unpacks to over 512 MiB and over 100 times its size, which is the limit. "
            "If it is sound, save it as a plain CSV or JSON Lines file."
        )


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    suffix: str  # lower case, without ".gz"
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
    """Pipes and gzipped files are first copied to a temporary file, which keeps memory flat."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with ExitStack() as stack:

        def temporary() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="attnserve-"))) / "x"

        if path == STANDARD_INPUT or not path.is_file():
            pipe = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
            path = temporary()
            with writing_to(path), path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        with path.open("rb") as file:
            packed = file.read(2) == _GZIP
        if packed:
            path = _unpack(path, temporary(), name)
        yield Source(name, suffix, path, path.stat().st_size)


def _unpack(packed: Path, plain: Path, name: str) -> Path:
    try:
        with writing_to(plain), gzip.open(packed) as reader, plain.open("wb") as writer:
            while block := reader.read(BLOCK):
                writer.write(block)
                check_unpacked_size(name, packed.stat().st_size, writer.tell())
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise AttnserveError(f"{name} is a damaged or cut gzip file. Copy it again.") from error
    return plain
