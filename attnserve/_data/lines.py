"""One text a line, bare or with fastText's labels; and chats, in which a time starts each text."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

from attnserve._data.table import Row, Table

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_LABEL_UP_TO_A_COMMA = re.compile(r"(?<![^\s,，])__label__([^\s,，]+)[,，]?")
_SENT_AT = re.compile(
    r"\W?\[?(?P<time>\d{1,4}[./-]\d\d?[./-]\d{1,4},?\s(?:\S{2}\s?)?\d\d?[:.]\d\d[^\]–-]{0,12})"
    r"(?:\]\s|\s[–-]\s)(?:(?P<sender>[^:]{1,60}):\s)?"
)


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


def is_chat(head: list[str]) -> bool:
    """As WhatsApp exports one."""
    senders = [bool(start["sender"]) for start in map(_SENT_AT.match, head) if start]
    return 2 * sum(senders) > len(senders) and _SENT_AT.match(head[0]) is not None


def read_chat(lines: Callable[[], Iterator[str]]) -> Table:
    def rows() -> Iterator[Row]:
        place, about, parts = 0, ["", ""], list[str]()
        for number, line in enumerate(chain(lines(), [None]), 1):
            start = _SENT_AT.match(line or "")
            if (start or line is None) and place:
                text = "\n".join(parts).strip()
                yield Row(place, [text, *about], None if about[0] else "has no sender")
            if start:
                place, about, parts = number, [start["sender"], start["time"]], []
            parts.append((line or "")[start.end() if start else 0 :].rstrip("\r\n"))

    return Table("a chat, with a row for each message", ["text", "sender", "time"], rows)


def read_plain_lines(lines: Callable[[], Iterator[str]]) -> Table:
    def rows() -> Iterator[Row]:
        return (Row(number, [line.rstrip("\r\n")]) for number, line in enumerate(lines(), 1))

    return Table("one text a line", ["text"], rows)
