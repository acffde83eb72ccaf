"""A PNG encoder for screens, many times as fast as Pillow's: 8-bit RGB, deflated by ISA-L."""

import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_BAND_PIXELS = 1 << 17  # at a time: more leave the cache, and fewer pass the GIL around too often
_WINDOW_BITS = 11  # on screens, a small window is faster than the usual one and packs as well
_UP = 2  # the filter that gives each row as its difference from the one above
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"
_ADLER_BASE = 65521
_second_core = ThreadPoolExecutor(1, "capd-png")


class _Scratch(threading.local):
    """Each thread keeps its own, since fresh pages would cost more than the encoding."""

    def __init__(self) -> None:
        # Each has a byte to spare for the words that overlap.
        self.before = np.empty(1 + 4 * _BAND_PIXELS, np.uint8)
        self.after = np.empty(4 * _BAND_PIXELS + 1, np.uint8)


_scratch = _Scratch()


class _Piece(NamedTuple):
    """Some rows, as deflate blocks that others can follow."""

    blocks: bytes
    adler: int
    size: int


def encode(pixels: NDArray[np.uint8]) -> bytes:
    """Takes rows of RGB, or of blue, green, red and an unused byte."""
    height, width, _ = pixels.shape
    middle = height // 2
    helping = _second_core.submit(_deflated, pixels, middle, height)
    upper = _deflated(pixels, 0, middle)
    lower = _deflated(pixels, middle, height) if helping.cancel() else helping.result()
    stream = _ZLIB_HEADER, upper.blocks, lower.blocks, _LAST_BLOCK, _checksum(upper, lower)
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            *_chunk(b"IHDR", struct.pack("!IIBBBBB", width, height, 8, 2, 0, 0, 0)),
            *_chunk(b"IDAT", *stream),
            *_chunk(b"IEND"),
        ]
    )


def _deflated(pixels: NDArray[np.uint8], start: int, stop: int) -> _Piece:
    _, width, depth = pixels.shape
    line, most = 1 + 3 * width, max(1, min(stop - start, _BAND_PIXELS // width))
    before, after = _scratch.before, _scratch.after
    differences = before[1 : 1 + most * width * depth].reshape(most, width, depth)
    rows = after[: most * line].reshape(most, line)
    if depth == 3:
        source, target = differences.reshape(most, -1), rows[:, 1:]
    else:
        # Moving whole words is three times as fast as moving each colour. A word that starts one
        # byte early is ?BGR, which reversed is RGB?, and the next word overwrites its last byte.
        source = np.ndarray((most, width), "<u4", before)
        target = np.ndarray((most, width), ">u4", after, 1, (line, 3))
    deflater = isal_zlib.compressobj(1, wbits=_WINDOW_BITS)
    blocks = []
    for top in range(start, stop, most):
        count, first = min(most, stop - top), int(top == 0)  # the first row has none above it
        differences[:first] = pixels[:first]
        band = pixels[top + first - 1 : top + count]
        np.subtract(band[1:], band[:-1], out=differences[first:count])
        target[:count] = source[:count]
        rows[:, 0] = _UP
        blocks.append(deflater.compress(rows[:count].data))
    blocks.append(deflater.flush(isal_zlib.Z_SYNC_FLUSH))
    adler = int.from_bytes(deflater.flush()[-4:])  # what ends the stream, which we end ourselves
    return _Piece(b"".join(blocks)[len(_ZLIB_HEADER) :], adler, (stop - start) * line)


def _checksum(first: _Piece, second: _Piece) -> bytes:
    """The Adler-32 of both: a sum of the bytes, and a sum of that sum after each byte."""
    carried = (first.adler & 0xFFFF) - 1
    low = carried + (second.adler & 0xFFFF)
    high = (first.adler >> 16) + (second.adler >> 16) + carried * second.size
    return struct.pack("!HH", high % _ADLER_BASE, low % _ADLER_BASE)


def _chunk(kind: bytes, *parts: bytes) -> list[bytes]:
    crc = 0
    for part in (kind, *parts):
        crc = isal_zlib.crc32(part, crc)
    return [struct.pack("!I", sum(map(len, parts))), kind, *parts, struct.pack("!I", crc)]
