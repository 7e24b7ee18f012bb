"""Tensors of the Open Inference Protocol, as JSON or in its binary extension."""

import struct
from typing import Any

import numpy as np
import orjson

from attnserve._classify.options import check_texts
from attnserve._errors import AttnserveError
from attnserve.service._routes.parsing import check_count, check_sizes, json_object, validated
from attnserve.service._routes.v2_schemas import InferRequest
from attnserve.service._settings import Settings

JSON_SIZE_HEADER = "inference-header-content-length"
EXAMPLE = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["A text."]}]}

_SHAPE = orjson.dumps(EXAMPLE).decode()
_LENGTH = struct.Struct("<I")
_NUMPY_TYPES = {"FP32": "<f4", "INT32": "<i4", "BOOL": "?"}


def read_request(
    body: bytes, json_size: bytes | None, limits: Settings
) -> tuple[InferRequest, list[Any]]:
    size = len(body)
    if json_size is not None:
        if not (json_size.isdigit() and len(json_size) < 12 and int(json_size) <= size):
            message = "Inference-Header-Content-Length must be the size of the body's JSON part."
            raise AttnserveError(message, "malformed_body")
        size = int(json_size)
    request = validated(InferRequest, json_object(body[:size], None, _SHAPE))
    [tensor], binary = request.inputs, body[size:]
    if tensor.shape[1:] not in ([], [1]):
        raise AttnserveError("The shape of text must be [N] or [N, 1].", "invalid_field")
    count = tensor.shape[0]
    check_count(count, limits)
    declared = (tensor.parameters and tensor.parameters.binary_data_size) or 0
    if declared != len(binary) or bool(binary) == (tensor.data is not None):
        raise AttnserveError(
            "The input needs either data, or a binary_data_size that is the number of bytes "
            "after the JSON.",
            "invalid_field",
        )
    texts = _unpack(binary, count) if binary else tensor.data
    if not isinstance(texts, list) or len(texts) != count:
        raise AttnserveError(f"The shape says {count} texts, but data differs.", "invalid_field")
    texts = [row[0] if isinstance(row, list) and len(row) == 1 else row for row in texts]
    check_sizes("text", texts, limits)
    check_texts(texts, "text")
    return request, texts


def _unpack(binary: bytes, count: int) -> list[str]:
    texts, end = [], 0
    try:
        for _ in range(count):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(binary, end)[0]
            texts.append(binary[start:end].decode())
    except (struct.error, UnicodeDecodeError):
        end = -1
    if end != len(binary):
        raise AttnserveError(
            f"The binary data is not {count} texts, each a 4-byte length and then UTF-8.",
            "malformed_body",
        )
    return texts


class TensorWriter:
    """One output, encoded as its values come."""

    def __init__(self, name: str, datatype: str, binary: bool) -> None:
        self.name, self._datatype, self._binary = name, datatype, binary
        self._parts: list[bytes] = []
        self._count = 0

    def add(self, values: list[Any]) -> None:
        self._count += len(values)
        if not self._binary:
            self._parts.append(orjson.dumps(values)[1:-1])
        elif self._datatype == "BYTES":
            encoded = map(str.encode, values)
            self._parts.append(b"".join([_LENGTH.pack(len(item)) + item for item in encoded]))
        else:
            self._parts.append(np.array(values, _NUMPY_TYPES[self._datatype]).tobytes())

    def finish(self, columns: int | None) -> tuple[dict[str, Any], bytes]:
        """Its entry in the JSON, and its bytes after the JSON."""
        shape = [self._count // columns, columns] if columns else [self._count]
        entry: dict[str, Any] = {"name": self.name, "datatype": self._datatype, "shape": shape}
        if not self._binary:
            return entry | {"data": orjson.Fragment(b"[%b]" % b",".join(self._parts))}, b""
        content = b"".join(self._parts)
        return entry | {"parameters": {"binary_data_size": len(content)}}, content
