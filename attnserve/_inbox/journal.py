"""What was written to a file of rows to label, kept beside it where no spreadsheet saves."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from attnserve._data.asked import Asked
from attnserve._data.profile import fold
from attnserve._inbox.layout import LABEL
from attnserve._system.files import copy_access, writing_to
from attnserve._system.reporter import Reporter

Entry = dict[str, Any]


class Journal:
    """JSON Lines that are only ever added to. Each is about one question."""

    def __init__(self, sheet: Path, reporter: Reporter) -> None:
        self.sheet, self._real = sheet, Path(os.path.realpath(sheet))
        self.path = self._real.with_name(f".{self._real.name}.journal")
        self.entries: list[Entry] = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError):  # one that a crash cut short, and so was never an answer
                self.entries.append(json.loads(line))
        if any("record" in entry for entry in self.entries) and not sheet.exists():
            self.entries, kept = [], self.path.replace(self.path.with_suffix(".journal.old"))
            reporter.warn(f"{sheet} is gone, so this starts anew. Its answers are kept in {kept}.")

    def questions(self) -> dict[str, Asked]:
        """Each as it was last asked, by its folded name, in the order in which they were."""
        about_rows = (entry for entry in self.entries if "renamed" not in entry)
        return {fold(asked.name): asked for asked in map(_question_of, about_rows)}

    def about(self, asked: Asked) -> list[Entry]:
        return [x for x in self.entries if fold(_question_of(x).name) == fold(asked.name)]

    def add(self, entries: Sequence[tuple[Asked, Entry]]) -> None:
        if not entries:
            return
        lines = [json.dumps(x | {"question": str(asked)}, default=str) for asked, x in entries]
        self.path.touch(0o600)
        if self._real.exists():  # it has the same texts, and the same people go on from it
            copy_access(self._real, self.path)
        with writing_to(self.path), self.path.open("a", encoding="ascii") as file:
            file.write("".join(f"\n{line}" for line in lines))
            file.flush()
            os.fsync(file.fileno())
        self.entries += map(json.loads, lines)


def _question_of(entry: Entry) -> Asked:
    return _parsed(entry.get("question", LABEL))


_parsed = lru_cache(Asked.parse)
