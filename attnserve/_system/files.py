"""Writing a file so that no reader, and no later run, ever sees half of it."""

import errno
import glob
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing_to(name: Path | str) -> Iterator[None]:
    """Put the file's name in the error of a full disk, which a write raises without one."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = str(name)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once the block has ended well."""
    with replacing_path(path) as temporary, temporary.open("wb") as file:
        yield file


@contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """The same, for a library that opens the file itself. Links, owner and permissions stay."""
    real = Path(os.path.realpath(path))
    old = real.stat() if real.exists() else None
    if old and not real.is_file():  # such as a pipe, which has nothing to keep
        yield real
        return
    try:
        with writing_to(path), scratch_file(real, 0o600 if old else 0o666) as temporary:
            yield temporary
            _sync(temporary)
            if old and old.st_nlink > 1:  # a rename would leave its other names behind
                _sync(shutil.copyfile(temporary, real))
                return
            if real.exists():
                copy_access(real, temporary)
            temporary.replace(real)
    except OSError as error:
        if str(error.filename).startswith(str(real.with_name(f".{real.name}."))):
            error.filename = str(path)  # in place of a name that the user has never seen
        raise


def copy_access(source: Path, target: Path) -> None:
    """Its owner, its mode and any access list, as far as this user and the file system allow."""
    found = source.stat()
    for owner in (-1, found.st_uid) if sys.platform != "win32" else ():
        with suppress(OSError):
            os.chown(target, owner, found.st_gid)
    with suppress(OSError):
        shutil.copystat(source, target)
        os.utime(target)


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def scratch_file(beside: Path, mode: int = 0o600) -> Iterator[Path]:
    """A hidden, empty file for the block. Any that a killed process left there is removed."""
    for leftover in beside.parent.glob(f".{glob.escape(beside.name)}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError), _in_use(leftover):
            leftover.unlink()
    path = beside.with_name(f".{beside.name}.{secrets.token_hex(4)}.tmp")
    path.touch(mode, exist_ok=False)
    try:
        with _in_use(path):
            yield path
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def _in_use(path: Path) -> Iterator[None]:
    """Raises if it is another's. The system frees the lock of a process that dies."""
    if sys.platform == "win32":  # where a file that is open cannot be removed
        yield
        return
    import fcntl

    with path.open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # a file system without locks
            pass
        yield


@contextmanager
def one_at_a_time(path: Path) -> Iterator[None]:
    """For reading a file and replacing it. Another process waits, and so starts from the result."""
    while sys.platform != "win32" and path.is_file():
        import fcntl

        with path.open("rb") as file:
            with suppress(OSError):  # a file system without locks
                fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield
                return
    yield


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
