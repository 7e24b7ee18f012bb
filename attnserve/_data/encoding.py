"""Which encoding a text has, and what to say of a guess."""

import codecs
import re
from itertools import islice

import webencodings

from attnserve._errors import AttnserveError, quoted

SAMPLE_BYTES = 32 * 2**20

_WORD_BEYOND_ASCII = re.compile(r"[!-~]{0,10}[^\0-\x7f]\S{0,10}")


def choose_encoding(content: bytes, given: str | None) -> tuple[str, list[str]]:
    """The codec's name, and a notice if it is a guess that could garble the text."""
    if given:
        return _known(given), []
    import chardet  # late: it is slow to load

    found = chardet.detect(
        content, max_bytes=SAMPLE_BYTES, compat_names=False, prefer_superset=not content.isascii()
    )
    encoding = codecs.lookup(found["encoding"] or "utf-8").name
    if encoding.startswith(("utf", "ascii")):  # the bytes beyond the sample may not be ASCII
        return encoding.replace("ascii", "utf-8"), []
    text = content.decode(encoding, "replace")
    words = " ".join(match[0] for match in islice(_WORD_BEYOND_ASCII.finditer(text), 4))
    return encoding, [
        f"The text is not Unicode. It is read as {encoding}, which gives {quoted(words)}. "
        "If that is garbled, name the right one with --encoding, or save it as UTF-8."
    ]


def decoded_mail(content: bytes, charset: str | None) -> str:
    """Mail often declares a narrower charset than it has, or Latin-1 for UTF-8."""
    import chardet  # late: it is slow to load

    declared = webencodings.lookup(charset or "")
    # Browsers refuse some charsets, for which they have this name.
    name = declared.codec_info.name if declared and declared.name != "replacement" else None
    wider = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}.get(name or "", name)
    found = chardet.detect(
        content,
        compat_names=False,
        prefer_superset=True,
        include_encodings=["utf-8", wider] if wider else None,
        no_match_encoding=wider or "utf-8",
    )
    return content.decode(found["encoding"] or wider or "utf-8", "replace")


def _known(encoding: str) -> str:
    try:
        b"a".decode(encoding, "ignore")  # also refuses codecs that are not for text
    except (LookupError, ValueError):
        raise AttnserveError(
            f"--encoding {quoted(encoding)} is unknown. Try utf-8, utf-16, cp1252 or gb18030."
        ) from None
    return codecs.lookup(encoding).name


def undecodable(
    name: str, encoding: str, error: UnicodeError, lines_before: int = 0
) -> AttnserveError:
    read = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
    line = 1 + lines_before + read.decode(encoding, "replace").count("\n")
    return AttnserveError(
        f"{name}, line {line:,}, is not valid {encoding}. Mend that line, or name the encoding "
        "with --encoding. If it is not a text file, save it as CSV or .xlsx."
    )


def decoded(name: str, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).lstrip("\ufeff")
    except UnicodeError as error:
        raise undecodable(name, encoding, error) from None
