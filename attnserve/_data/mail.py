"""E-mail, as one message or an mbox. Its text is its subject and its body."""

import email
import mmap
import re
from collections.abc import Iterator
from dataclasses import replace
from email.errors import MessageError
from email.header import decode_header
from email.message import Message
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

from attnserve._data.encoding import decoded_mail
from attnserve._data.table import Row, Table
from attnserve._text.tokenizer import token_keys

_COLUMNS = ["text", "label", "from", "date"]
_HEADER = re.compile(rb"(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*)+(?=\r?\n|\Z)")
_NEXT_MESSAGE = re.compile(
    rb"\n(?=From .*\d:\d\d.*\n(?P<header>(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+))"
)
_FIELD = re.compile(rb"(?im)^(?:from|to|date|subject|message-id|mime-version|received):")
_ESCAPED_FROM = re.compile(rb"(?m)^>(?=>*From )")
_LONGEST_PLACEHOLDER = 40  # different words
_GMAILS_OWN = re.compile(
    r"Inbox|Sent|Drafts?|Archived|Trash|Important|Starred|Opened|Unread|Chat|Category .+|IMAP_.+"
)


def is_mail(suffix: str, head: bytes) -> bool:
    header = _HEADER.match(head.removeprefix(b"\xef\xbb\xbf"))
    return suffix == ".eml" or bool(
        header and len(_FIELD.findall(header[0])) > (head[:5] != b"From ")
    )


def read_mail(path: Path) -> Table:
    rows = list(mail_rows(path))
    table = Table("mail", _COLUMNS, lambda: iter(rows), unit="message", size=len(rows))
    return replace(table, text_among=[0], labels_among=[1], blank_means_none=False)


def mail_rows(path: Path) -> Iterator[Row]:
    for number, content in enumerate(_messages(path), 1):
        try:
            message = email.message_from_bytes(content)
            names = map(str.strip, _field(message, "x-gmail-labels").split(","))
            labels = [name for name in names if name and not _GMAILS_OWN.fullmatch(name)]
            label = labels if len(labels) > 1 else "".join(labels)
            yield Row(number, [_text(message), label, *(_field(message, x) for x in _COLUMNS[2:])])
        except (ValueError, MessageError, RecursionError):
            yield Row(number, [""] * len(_COLUMNS), "is a mail that cannot be decoded")


def _messages(path: Path) -> Iterator[bytes]:
    """`mailbox.mbox` would start one at any line of a body that starts with "From "."""
    with path.open("rb") as file:
        first = file.readline().removeprefix(b"\xef\xbb\xbf")
        if not first.startswith(b"From "):
            yield first + file.read()
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as box:
            found = (x for x in _NEXT_MESSAGE.finditer(box) if _FIELD.search(x["header"]))
            for start, end in pairwise([0, *(x.end() for x in found), len(box)]):
                yield _ESCAPED_FROM.sub(b"", box[start:end].partition(b"\n")[2])


def _field(message: Message, name: str) -> str:
    parts = decode_header(message.get(name, ""))
    decoded = (x if isinstance(x, str) else decoded_mail(x, charset) for x, charset in parts)
    return " ".join("".join(decoded).split())


def _text(message: Message) -> str:
    return "\n".join(filter(None, [_field(message, "subject"), _body(message)]))


def _body(part: Message) -> str:
    kind, inner = part.get_content_type(), cast(Any, part.get_payload())
    if kind == "message/rfc822":  # a forward, as an attachment
        return _text(inner[0])
    if part.is_multipart():
        bodies = list(filter(str.strip, map(_body, inner)))
        is_choice = kind == "multipart/alternative" and len(bodies) > 1
        return _of_alternatives(bodies[0], bodies[-1]) if is_choice else "\n".join(bodies)
    is_text = kind in ("text/plain", "text/html") or kind.startswith("multipart/")  # of no parts
    if not is_text or part.get_content_disposition() == "attachment":
        return ""
    content = cast(bytes, part.get_payload(decode=True))
    return decoded_mail(content, part.get_content_charset())


def _of_alternatives(plain: str, rich: str) -> str:
    """The plain one may only say that the mail needs HTML, and the other may be only a picture."""
    own, other = ({x for x in token_keys(text) if x.isalnum()} for text in (plain, rich))
    if len(own & other) >= 0.8 * len(other):
        return plain
    return rich if len(own - other) <= _LONGEST_PLACEHOLDER else f"{plain}\n{rich}"
