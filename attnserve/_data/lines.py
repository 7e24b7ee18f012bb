"""One text a line, bare or with fastText's labels."""

import re
from collections.abc import Callable, Iterator

from attnserve._data.table import Row, Table

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def has_fasttext_labels(line: str) -> bool:
    return _LABEL.search(line) is not None


def read_fasttext(lines: Callable[[], Iterator[str]]) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines(), 1):
            labels = _LABEL.findall(line)
            # fastText's own examples put a comma between the label and the text.
            text = _LABEL.sub("", line).strip().removeprefix(", ")
            yield Row(number, [text, labels if len(labels) > 1 else "".join(labels)])

    return Table("fastText lines", ["text", "label"], rows)


def read_plain_lines(lines: Callable[[], Iterator[str]]) -> Table:
    def rows() -> Iterator[Row]:
        return (Row(number, [line.rstrip("\r\n")]) for number, line in enumerate(lines(), 1))

    return Table("one text a line", ["text"], rows)
