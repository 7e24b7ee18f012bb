"""The model file: where it is found, its metadata keys, its switches and its checksum."""

import hashlib
import re
from pathlib import Path

from attnserve._errors import AttnserveError, quoted
from attnserve._runtime.card import FORMAT_VERSION, Card, check_format_version, compact_json
from attnserve._runtime.protobuf import encoded, fields_in

PRODUCER = "attnserve"
VERSION_KEY = "attnserve.format_version"
CARD_KEY = "attnserve.card"
VOCABULARY_KEY = "attnserve.vocabulary"  # of a model trained from scratch
SUBWORDS_KEY = "attnserve.subwords"  # the tokeniser of a pretrained encoder
SUMMARIES_KEY = "attnserve.summaries"  # what `teach` has in place of the training rows
# The last metadata entry, so that its value is the file's last bytes: the hash of all before it.
CHECKSUM_KEY = "attnserve.sha256"
CHECKSUM_SIZE = 64
_METADATA = 14  # the field of ONNX's ModelProto, which ends the file

BUILT_IN = ("imdb-rnn", "imdb-mixed", "toutiao-rnn")
_BUILT_IN_FOLDER = Path(__file__).parents[1] / "builtin"

# Read from the bytes, since ONNX Runtime may be unable to open a newer file at all.
_STORED_VERSION = re.compile(re.escape(VERSION_KEY.encode()) + rb"\x12[\x01-\x09](\d+)")


def locate(model: str | Path) -> Path:
    """The file that a path or a built-in name stands for."""
    if model in BUILT_IN:
        return _BUILT_IN_FOLDER / f"{model}.onnx"
    path = Path(model)
    if path.is_dir():
        raise AttnserveError(f"{path} is a folder. Name a model's .onnx file.", "unknown_model")
    if not path.exists():
        raise AttnserveError(
            f"There is no model file {quoted(model)}. Give the path of an .onnx file, or a "
            f"built-in name: {', '.join(BUILT_IN)}.",
            "unknown_model",
        )
    return path


def checksum_of(content: bytes) -> bytes:
    return hashlib.sha256(memoryview(content)[:-CHECKSUM_SIZE]).hexdigest().encode()


def metadata_in(content: bytes) -> dict[str, str]:
    """Without opening a session, which takes far longer."""
    entries = (
        dict(fields_in(value)) for number, value in fields_in(content) if number == _METADATA
    )
    return {str(entry[1], "utf-8"): str(entry[2], "utf-8") for entry in entries}


def with_metadata(content: bytes, changes: dict[str, str]) -> bytes:
    """A whole file, from one or from a serialised ONNX model that has no metadata yet."""
    entries = {key: x for key, x in (metadata_in(content) | changes).items() if key != CHECKSUM_KEY}
    entries[CHECKSUM_KEY] = "0" * CHECKSUM_SIZE
    fields = [field for field in fields_in(content) if field[0] != _METADATA]
    fields += [(_METADATA, encoded(enumerate(map(str.encode, x), 1))) for x in entries.items()]
    return sealed(encoded(fields))


def sealed(content: bytes) -> bytes:
    """With its checksum made anew."""
    return content[:-CHECKSUM_SIZE] + checksum_of(content)


def with_card(content: bytes, card: Card) -> bytes:
    """The file with the same graph and another card."""
    return with_metadata(content, card_metadata(card))


def switched(content: bytes, precision: str) -> tuple[bytes, str]:
    """The file with its products in this precision if it has that, and the one that they are in.

    A session has no other way to set a constant before it is folded.
    """
    off, on = (_switch(precision, value) for value in (False, True))
    if precision != "float32" and off in content:
        return content.replace(off, on, 1), precision
    return content, "float32"


def as_stored(content: bytes, precision: str) -> bytes:
    return content.replace(_switch(precision, True), _switch(precision, False), 1)


def switch_name(precision: str) -> str:
    """Of a boolean constant in the graph of a base."""
    return f"attnserve.{precision}"


def _switch(precision: str, on: bool) -> bytes:
    """The end of an ONNX tensor: its `name` and its `raw_data`."""
    return encoded([(8, switch_name(precision).encode()), (9, bytes([on]))])


def of_head(name: str, head: int) -> str:
    """The name of a head's own input or output. The first one's are plain."""
    return f"{name}.{head}" if head else name


def card_metadata(card: Card) -> dict[str, str]:
    return {VERSION_KEY: str(FORMAT_VERSION), CARD_KEY: compact_json(card.to_json())}


def check_whole(content: bytes, source: Path) -> None:
    """Refuse a foreign, newer, cut or damaged file before ONNX Runtime parses it."""
    version = _STORED_VERSION.search(content)
    if version:
        check_format_version(int(version[1]), source)
    if content[-CHECKSUM_SIZE:] == checksum_of(content):
        return
    if not content:
        reason = "is empty. Copy or export it again."
    elif content.startswith(b"version https://git-lfs"):
        reason = "is a Git LFS pointer, not the model. Run `git lfs pull`."
    elif not version and PRODUCER.encode() not in content[:32]:
        reason = "is not an attnserve model. Make one with `attnserve train`."
    elif (
        CHECKSUM_KEY.encode()
        not in content[-CHECKSUM_SIZE - 2 - len(CHECKSUM_KEY) : -CHECKSUM_SIZE]
    ):
        reason = "is truncated, or its end was changed. Copy or export it again."
    else:
        reason = "is corrupt: its checksum does not match. Copy or export it again."
    raise AttnserveError(f"{source} {reason}", "bad_model_file")
