"""Mail, as a file, an mbox or a folder, loses no body."""

import mailbox
from email.message import EmailMessage

import pytest

from tests.data.test_formats import read, rows_of, saved
from tests.helpers import tickets

ROWS = tickets(12)


def mail(body, subtype="plain", **fields):
    message = EmailMessage()
    for name, value in {"From": "a@mail.example", "Subject": "Gebühr", **fields}.items():
        message[name] = value
    message.set_content(body, subtype, cte="base64")
    return message


def words(rows):
    return sorted((text.split(), label) for text, label in rows)


@pytest.mark.parametrize("kind", ["eml", "no suffix", "mbox", "Maildir", "mbox a class", "Takeout"])
def test_every_way_of_keeping_mail(kind, tmp_path):
    for number, (text, label) in enumerate(ROWS):
        message = mail(text, **{"X-Gmail-Labels": f"Inbox,Category Updates,{label},Opened"})
        message.add_attachment("not this", filename="a.txt")
        if kind in ("eml", "no suffix", "mbox"):
            (tmp_path / label).mkdir(exist_ok=True)
        boxes = {"mbox": f"{label}/Inbox", "mbox a class": f"{label}.mbox", "Takeout": "all.mbox"}
        if kind in boxes:
            (box := mailbox.mbox(tmp_path / boxes[kind])).add(message)
            box.close()
        elif kind == "Maildir":
            mailbox.Maildir(tmp_path / label).add(message)
        else:
            saved(tmp_path / label, bytes(message), f"{number}.{'eml' * (kind == 'eml')}")
    found = rows_of(tmp_path / "all.mbox" if kind == "Takeout" else tmp_path)
    assert words(found) == words((f"Gebühr {text}", label) for text, label in ROWS)


def test_every_body_is_found(tmp_path):
    empty_plain, pictured, forward = mail(""), mail("see"), mail("")
    empty_plain.add_alternative("<p>one</p>", "html")
    pictured.add_attachment(b"GIF89a", "image", "gif", disposition="inline")
    pictured.add_attachment("two", disposition="inline")
    forward.add_attachment(mail("three"))
    head = b"Subject: =?gb2312?B?g8k=?=\nContent-Type: text/plain; charset%b\n\n"
    contents = {
        "Gebühr <p>one</p>": bytes(empty_plain),
        "Gebühr see two": bytes(pictured),
        "Gebühr Gebühr three": bytes(forward),
        "兩 兩次": head % b"=gb2312" + "兩次".encode("gbk"),
        "兩 don’t €": head % b"=iso-8859-1" + "don’t €".encode("cp1252"),
        "兩 odd header": head % b"*" + b"odd header",
    }
    (folder := tmp_path / "a").mkdir()
    for number, content in enumerate([*contents.values(), head % b"=utf-8" + b"\xff"]):
        saved(folder, content, f"{number}.eml")
    examples = read(tmp_path)
    assert [" ".join(text.split()) for text in examples.texts] == list(contents)
    assert examples.skips.places == {"is a mail that cannot be decoded": ["a/6.eml"]}
