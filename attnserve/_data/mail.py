"""E-mail, as one message or an mbox. Its text is its subject and its body."""

import email
import mailbox
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from email.errors import MessageError
from email.header import decode_header
from email.message import Message
from pathlib import Path
from typing import Any, cast

from attnserve._data.encoding import decoded_as_declared
from attnserve._data.table import Row, Table

_COLUMNS = ["text", "label", "from", "date"]
_HEADER = re.compile(rb"(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*)+(?=\r?\n|\Z)")
_FIELD = re.compile(rb"(?im)^(?:from|to|date|subject|message-id|mime-version|received):")
_GMAILS_OWN = re.compile(
    r"Inbox|Sent|Drafts?|Archived|Trash|Important|Starred|Opened|Unread|Chat|Category .+|IMAP_.+"
)


def is_mail(suffix: str, head: bytes) -> bool:
    header = _HEADER.match(head.removeprefix(b"\xef\xbb\xbf"))
    return suffix == ".eml" or bool(header and len(_FIELD.findall(header[0])) > 1)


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
    with path.open("rb") as file:
        is_mbox = file.read(5) == b"From "
    if is_mbox:
        with closing(mailbox.mbox(path, create=False)) as box:
            yield from map(box.get_bytes, box.iterkeys())
    else:
        yield path.read_bytes().removeprefix(b"\xef\xbb\xbf")


def _field(message: Message, name: str) -> str:
    parts = decode_header(message.get(name, ""))
    decoded = (x if isinstance(x, str) else decoded_as_declared(x, charset) for x, charset in parts)
    return " ".join("".join(decoded).split())


def _text(message: Message) -> str:
    return "\n".join(filter(None, [_field(message, "subject"), _body(message)]))


def _body(part: Message) -> str:
    kind, inner = part.get_content_type(), cast(Any, part.get_payload())
    if kind == "message/rfc822":  # a forward, as an attachment
        return _text(inner[0])
    if part.is_multipart():  # of alternatives, the plainest comes first
        bodies = list(filter(str.strip, map(_body, inner)))
        return "\n".join(bodies[:1] if kind == "multipart/alternative" else bodies)
    is_text = kind in ("text/plain", "text/html") or kind.startswith("multipart/")  # of no parts
    if not is_text or part.get_content_disposition() == "attachment":
        return ""
    content = cast(bytes, part.get_payload(decode=True))
    return decoded_as_declared(content, part.get_content_charset())
