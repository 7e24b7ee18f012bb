"""What was written to a file of rows to label, kept beside it where no spreadsheet saves."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from attnserve._system.files import copy_access, writing_to

Entry = dict[str, Any]


class Journal:
    """JSON Lines that are only ever added to."""

    def __init__(self, sheet: Path) -> None:
        self._sheet = Path(os.path.realpath(sheet))
        self.path = self._sheet.with_name(f".{self._sheet.name}.journal")
        self.entries: list[Entry] = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError):  # one that a crash cut short, and so was never an answer
                self.entries.append(json.loads(line))

    def add(self, *entries: Entry) -> None:
        lines = [json.dumps(entry, default=str) for entry in entries]
        self.path.touch(0o600)
        if self._sheet.exists():  # it has the same texts, and the same people go on from it
            copy_access(self._sheet, self.path)
        with writing_to(self.path), self.path.open("a", encoding="ascii") as file:
            file.write("".join(f"\n{line}" for line in lines))
            file.flush()
            os.fsync(file.fileno())
        self.entries += map(json.loads, lines)

    def set_aside(self) -> Path:
        self.entries = []
        return self.path.replace(self.path.with_suffix(".journal.old"))
