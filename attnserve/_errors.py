"""The one error that a user's mistake raises."""

_LONGEST_NAME = 60
_LONGEST_LIST = 600


class AttnserveError(Exception):
    """A mistake that the user can mend. `code` is a stable name for its kind."""

    def __init__(self, message: str, code: str = "invalid_input") -> None:
        super().__init__(message)
        self.code = code


def quoted(name: object, longest: int = _LONGEST_NAME) -> str:
    """Show a name from outside: short, and with nothing that a terminal or a log would obey."""
    text = str(name)
    return repr(text if len(text) <= longest else text[:longest] + "…")


def listed(names: list[str]) -> str:
    """Show as many of these names as fit in a message."""
    shown: list[str] = []
    size = 0
    for name in map(quoted, names):
        # Counted as JSON in UTF-8, where escapes grow, because error replies have a size limit.
        size += len(name.encode()) + name.count("\\") + name.count('"') + 2
        if shown and size > _LONGEST_LIST:
            return f"{', '.join(shown)} and {len(names) - len(shown):,} more"
        shown.append(name)
    return ", ".join(shown)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def first_line(error: BaseException) -> str:
    """The gist of another library's error, for a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
