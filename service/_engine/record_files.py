"""A record's files on disk. Any number of processes share the folder, and each writes its own."""

import os
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from attnserve._data.record import FILE_NAME

_FILES = 32  # in a full record, which so gives up little at a time


class RecordFiles:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self.max_bytes, self.file_bytes = folder, max_bytes, max_bytes // _FILES
        self._name = ""

    def append(self, lines: bytes) -> None:
        """All of them, or none and an `OSError`. There must be at most `max_bytes`."""
        self._make_room(len(lines))
        name, self._name = self._name_for(len(lines)), ""
        # Opened anew each time, since another process or a person may have removed it.
        with open(self._folder / name, "ab", 0, opener=_for_the_owner) as file:
            before, left = file.tell(), memoryview(lines)
            try:
                while left:
                    left = left[file.write(left) :]
            except OSError:
                file.truncate(before)
                if not before:
                    (self._folder / name).unlink()
                raise
        self._name = name  # after a failure there is none, so no line follows one that was cut
        self._make_room(0)  # for what another process has written meanwhile

    def _name_for(self, size: int) -> str:
        """A file holds one day at most, so that old texts can be deleted by their age."""
        now = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z"
        with suppress(FileNotFoundError):
            has_room = (self._folder / self._name).stat().st_size + size <= self.file_bytes
            if has_room and self._name[:8] == now[:8]:
                return self._name
        return f"{now}-{secrets.token_hex(4)}.jsonl"

    def _make_room(self, size: int) -> None:
        """Only files with names such as ours are counted, or ever removed."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        files = []
        for name in filter(FILE_NAME.fullmatch, os.listdir(self._folder)):  # noqa: PTH208
            with suppress(FileNotFoundError):
                found = (self._folder / name).stat()
                files.append((found.st_mtime_ns, name, found.st_size))
        excess = sum(own for *_, own in files) + size - self.max_bytes
        for _, name, own in sorted(files):
            if excess <= 0:
                break
            (self._folder / name).unlink(missing_ok=True)
            excess -= own


def _for_the_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
