"""Where a run keeps its work until it ends, so that the same command goes on after any stop."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from scipy import sparse

from attnserve._errors import AttnserveError, first_line
from attnserve._system.files import replacing
from attnserve._system.reporter import Reporter
from attnserve.models._fit.rows import Rows, Targets


@contextmanager
def exclusive(output: Path) -> Iterator[None]:
    """The system frees the lock of a process that dies."""
    real = Path(os.path.realpath(output))
    lock = real.with_name(f".{real.stem}{real.suffix.lower()}.lock")
    try:
        held = FileLock(lock, blocking=False).acquire()
    except Timeout:
        raise AttnserveError(
            f"Another run is at work on {output}. Wait for it to end, or choose another name."
        ) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release, and not before
                lock.unlink()


def fingerprint(*parts: object) -> str:
    """Of every field of a table of rows, every number of an array, and how anything else prints."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, Rows | Targets):
            for each in fields(part):
                add(getattr(part, each.name))
        elif sparse.issparse(part):
            add([*part.nonzero(), part.data[part.data != 0]])
        elif isinstance(part, np.ndarray) and part.dtype != object:
            digest.update(ascii(part.shape).encode() + part.tobytes())
        elif isinstance(part, list | tuple | np.ndarray):
            for item in (len(part), *part):
                add(item)
        else:
            digest.update(ascii([part]).encode())

    add(parts)
    return digest.hexdigest()[:16]


@contextmanager
def workspace(folder: Path, resume: bool, reporter: Reporter) -> Iterator[None]:
    """`folder` is named by a fingerprint, so that a run never touches another's work."""
    others = [other for other in folder.parent.glob("*/") if other != folder]
    if folder.exists():
        reporter.info("Going on with the interrupted run.")
    elif resume:
        cause = "the interrupted run had other data or options" if others else "no run was stopped"
        raise AttnserveError(f"Cannot resume: {cause}. Leave out --resume to start anew.")
    elif others:
        reporter.info(
            "Starting anew. An interrupted run with other data or options is kept in "
            f"{folder.parent}. Repeat its command to finish it, or delete it."
        )
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except AttnserveError:
        _remove_if_empty(made)
        raise
    shutil.rmtree(folder)
    _remove_if_empty([folder.parent])


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def cached(path: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, NDArray[Any]]:
    if not path.exists():
        arrays = compute()
        with replacing(path) as file:
            np.savez(file, **arrays)
    with resuming(path), path.open("rb") as file, np.load(file) as stored:
        return dict(stored)


@contextmanager
def resuming(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the readers' errors share no narrower base
        message = f"Cannot go on from {path} ({first_line(error)}). Delete that file, and repeat."
        raise AttnserveError(message, "file_error") from error
