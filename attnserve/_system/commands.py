"""Commands that we suggest to a user."""

import os
import shlex
from dataclasses import dataclass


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
