"""Which encoding a text file has. The whole file is checked, not only its start."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator

from attnserve._errors import AttnserveError, quoted

Blocks = Callable[[], Iterator[bytes]]

# UTF-32's marks come first, because one of them begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_SAMPLE_BYTES = 100_000
_NEAR_A_HIGH_BYTE = re.compile(rb"(?:[\x80-\xff][\x00-\x7f]{0,40})+")
# The detector's confidence in an expected encoding, as a share of its best, that is enough.
_CLOSE_ENOUGH = 0.6
_EXPECTED = ("cp1252", "gb18030")


def choose_encoding(name: str, blocks: Blocks, given: str | None) -> str:
    head = next(blocks(), b"")
    marked = next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)
    encoding = _known(given) if given else marked or _unmarked_utf16(head)
    if encoding is None and len(_CONTROL_BYTE.findall(head[:8192])) > 4 + len(head[:8192]) / 20:
        raise AttnserveError(f"{name} is not a text file. Save it as CSV, JSON Lines or .xlsx.")
    line = _first_bad_line(blocks(), encoding or "utf-8")
    if line is None:
        return encoding or "utf-8"
    if encoding is None:
        sample = _non_ascii_sample(blocks())
        encoding = "utf-8" if _mostly_utf8(sample) else _legacy_encoding(name, sample)
        line = _first_bad_line(blocks(), encoding)
        if line is None:
            return encoding
    raise AttnserveError(
        f"{name}, line {line:,}, is not valid {encoding}. Mend that line, or name the file's "
        "encoding with --encoding."
    )


def _known(encoding: str) -> str:
    try:
        b"a".decode(encoding, "ignore")  # also refuses codecs that are not for text
    except (LookupError, ValueError):
        raise AttnserveError(
            f"--encoding {quoted(encoding)} is unknown. Try utf-8, utf-16, cp1252 or gb18030."
        ) from None
    return codecs.lookup(encoding).name


def _unmarked_utf16(head: bytes) -> str | None:
    """Separators and line ends are ASCII, which puts zero bytes at every second place."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= len(head) / 200 or min(even, odd) > max(even, odd) / 2:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _first_bad_line(blocks: Iterable[bytes], encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    block = b""
    try:
        for block in blocks:
            line += decoder.decode(block).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(encoding, "replace").count("\n")
    except UnicodeError:  # UTF-16 was asked for, and there is no byte-order mark
        return line
    return None


def _non_ascii_sample(blocks: Iterable[bytes]) -> bytes:
    """The stretches that tell encodings apart, each from the start of its word."""
    sample = bytearray()
    for block in blocks:
        for match in () if block.isascii() else _NEAR_A_HIGH_BYTE.finditer(block):
            lead = block[max(0, match.start() - 20) : match.start()]
            sample += lead * lead.isascii() + match[0] + b"\n"
            if len(sample) >= _SAMPLE_BYTES:
                return bytes(sample[:_SAMPLE_BYTES])
    return bytes(sample)


def _mostly_utf8(sample: bytes) -> bool:
    """Then it is a UTF-8 file with a fault, and any other reading would garble the rest."""
    text = sample.decode("utf-8", "replace")
    bad = text.count("\ufffd")
    return sum(not character.isascii() for character in text) - bad >= 2 * bad


def _legacy_encoding(name: str, sample: bytes) -> str:
    import chardet  # late: its models take a third of a second to load

    guesses = {
        guess["encoding"]: guess["confidence"]
        for guess in chardet.detect_all(sample, ignore_threshold=True)
        if guess["encoding"]
    }
    best = max(guesses, key=guesses.__getitem__, default="")
    close = {
        codecs.lookup(encoding).name: confidence
        for encoding, confidence in guesses.items()
        if confidence >= _CLOSE_ENOUGH * guesses[best]
    }
    if expected := [encoding for encoding in _EXPECTED if encoding in close]:
        return max(expected, key=close.__getitem__)
    # A few curly quotes or dashes are too little for the detector, but leave no real doubt.
    if re.fullmatch(rb"[\x00-\x7f\x80\x85\x91-\x94\x96\x97\xa0\xa3]*", sample):
        return "cp1252"
    hint = f"It looks like {best}: if so, add --encoding {best}" if best else "Give --encoding"
    raise AttnserveError(f"{name} is not in UTF-8, UTF-16, cp1252 or GB18030. {hint}.")
