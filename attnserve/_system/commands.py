"""Commands that we suggest to a user."""

import os
import shlex
from dataclasses import dataclass
from itertools import count
from pathlib import Path


@dataclass(frozen=True)
class NextStep:
    """What to do, as a sentence, and the command that does it."""

    reason: str
    command: str


def command_line(*words: object) -> str:
    return shlex.join(["attnserve", *map(str, words)])


def path_of(source: object) -> str | None:
    """If a command can name it. Rows in memory and standard input cannot be given again."""
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "-"
    return None if path == "-" else str(path)


def unused(path: Path) -> Path:
    """This one, or with a number, so that nothing is replaced."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(x for x in numbered if not x.exists()) if path.exists() else path
