"""Messages as protobuf's own bytes, for those that are too large to copy at every stage."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

_VARINT, _FIXED_64, _DELIMITED = 0, 1, 2


@dataclass(slots=True)
class Encoded:
    """A message that its sender has in serialized form, and that nobody on the way need parse."""

    data: bytes | memoryview
    traced: bytes | memoryview | None = None
    """What the trace keeps instead."""

    def SerializeToString(self) -> bytes:
        return bytes(self.data)


@functools.lru_cache(256)
def field_header(number: int, size: int) -> bytes:
    """What comes before the `size` bytes of a field that holds bytes, text or a message."""
    header = bytearray()
    for value in (number << 3 | _DELIMITED, size):
        while value > 0x7F:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header)


def fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, all its bytes, and those of its value. Nothing is copied."""
    end = 0
    while (start := end) < len(message):
        tag, at = _varint(message, start)
        if tag & 7 == _VARINT:
            _, end = _varint(message, at)
        elif tag & 7 == _DELIMITED:
            size, at = _varint(message, at)
            end = at + size
        else:
            end = at + (8 if tag & 7 == _FIXED_64 else 4)
        yield tag >> 3, message[start:end], message[at:end]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
