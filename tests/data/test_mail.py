"""Mail, as a file, an mbox or a folder, loses no body."""

import mailbox
from email.message import EmailMessage

import pytest

from tests.data.files import read, rows_of, saved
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
    for number, content in enumerate(contents.values()):
        saved(folder, content, f"{number}.eml")
    assert [" ".join(text.split()) for text in read(tmp_path).texts] == list(contents)


@pytest.mark.parametrize(
    ("declared", "content", "text"),
    [
        ("utf-8", "Gebühr ".encode() + b"\xff", "Gebühr \ufffd"),
        ("iso-8859-1", "Gebühr “fällig” 😁".encode(), "Gebühr “fällig” 😁"),
        ("us-ascii", "Gebühr fällig".encode(), "Gebühr fällig"),
        ("gb2312", "两次𠀀扣款".encode("gb18030"), "两次𠀀扣款"),
        ("iso-2022-jp", "ﾊﾟｽﾜｰﾄﾞを忘れた".encode("iso2022_jp_ext"), "ﾊﾟｽﾜｰﾄﾞを忘れた"),
        ("iso-2022-kr", "비밀번호를 잊었어요".encode("iso2022_kr"), "비밀번호를 잊었어요"),
        ("hz-gb-2312", "密码忘了".encode("hz"), "密码忘了"),
        ("koi8-r", "счёт".encode("koi8-r"), "счёт"),
        ("iso-8859-2", "żółć".encode("iso-8859-2"), "żółć"),
        ("shift_jis", "請求①".encode("cp932"), "請求①"),
        ("no-such-thing", b"plain", "plain"),
    ],
)
def test_a_mail_is_read_whatever_its_charset_claims(declared, content, text, tmp_path):
    head = f"X-Gmail-Labels: a\nContent-Type: text/plain; charset={declared}\n\n".encode()
    assert read(saved(tmp_path, head + content, "a.eml")).texts == [text]


@pytest.mark.parametrize(
    ("plain", "rich", "expected"),
    [
        ("Open this in a program for HTML", "<p>my parcel</p>", "<p>my parcel</p>"),
        (
            "my parcel [1] is late",
            "<p>my <a href='x'>parcel</a> is late</p>",
            "my parcel [1] is late",
        ),
        ("my parcel", "<p><img src='a.png'></p>", "my parcel"),
        (long := " ".join(f"w{n}" for n in range(50)), "<p>logo</p>", f"{long} <p>logo</p>"),
    ],
)
def test_of_two_forms_of_a_body_the_one_with_the_words_is_read(plain, rich, expected, tmp_path):
    message = mail(plain, **{"X-Gmail-Labels": "a"})
    message.add_alternative(rich, "html")
    [text] = read(saved(tmp_path, bytes(message), "a.eml")).texts
    assert text.split()[1:] == expected.split()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_line_of_a_body_that_starts_with_from_starts_no_mail(end, tmp_path):
    head = "From a@mail.example Mon May  4 10:00:00 2026\nSubject: Hi\nX-Gmail-Labels: a\n\n"
    bodies = ["\nFrom 10:00 to 12:00 it was down\nNote: twice\n\n", ">From now on, it is\n\n"]
    path = saved(tmp_path, "".join(head + body for body in bodies).replace("\n", end), "a.mbox")
    assert [" ".join(text.split()) for text in read(path).texts] == [
        "Hi From 10:00 to 12:00 it was down Note: twice",
        "Hi From now on, it is",
    ]
