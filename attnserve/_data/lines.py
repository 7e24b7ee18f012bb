"""One text a line, bare or with fastText's labels."""

import re
from collections.abc import Callable, Iterator
from itertools import islice

from attnserve._data.table import Row, Table

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_LABEL_UP_TO_A_COMMA = re.compile(r"(?<![^\s,，])__label__([^\s,，]+)[,，]?")


def has_fasttext_labels(line: str) -> bool:
    return _LABEL.search(line) is not None


def read_fasttext(lines: Callable[[], Iterator[str]]) -> Table:
    # As in "__label__a,The text", where the first word would join the label.
    labels = [label for line in islice(lines(), 2000) for label in _LABEL.findall(line)[:1]]
    comma_ends = sum(bool(set(label) & set(",，")) for label in labels) > 0.9 * len(labels)
    pattern = _LABEL_UP_TO_A_COMMA if comma_ends else _LABEL

    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines(), 1):
            # fastText's own examples put a comma between the label and the text.
            text = pattern.sub("", line).strip().removeprefix(", ")
            labels = pattern.findall(line)
            yield Row(number, [text, labels if len(labels) > 1 else "".join(labels)])

    table = Table("fastText lines", ["text", "label"], rows, text_among=[0], labels_among=[1])
    if comma_ends:
        table.notices.append("A comma is taken for the end of each label.")
    return table


def read_plain_lines(lines: Callable[[], Iterator[str]]) -> Table:
    def rows() -> Iterator[Row]:
        return (Row(number, [line.rstrip("\r\n")]) for number, line in enumerate(lines(), 1))

    return Table("one text a line", ["text"], rows)
