"""The little of Protocol Buffers that changes a model file. A plain install lacks onnx."""

from collections.abc import Iterable
from typing import Any

Field = tuple[int, Any]  # its number, and an integer or bytes

_VARINT, _SIZED = 0, 2  # the wire types of ONNX's models, graphs and raw tensors


def encoded(fields: Iterable[Field]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3 | _VARINT), _varint(value)]
        else:
            parts += [_varint(number << 3 | _SIZED), _varint(len(value)), value]
    return b"".join(parts)


def fields_in(message: bytes | memoryview) -> list[Field]:
    view, place, fields = memoryview(message), 0, list[Field]()

    def varint() -> int:
        nonlocal place
        value = shift = 0
        while True:
            byte, place = view[place], place + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while place < len(view):
        (number, wire_type), value = divmod(varint(), 8), varint()
        fields.append((number, view[place : place + value] if wire_type == _SIZED else value))
        place += value * (wire_type == _SIZED)
    return fields


def _varint(value: int) -> bytes:
    groups: list[int] = []
    while value > 127:
        value, groups = value >> 7, [*groups, value & 127 | 128]
    return bytes([*groups, value])
