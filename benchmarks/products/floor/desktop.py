"""A grab and the quickest deflate, on one core of the caller's process."""

import contextlib
import struct
from collections.abc import AsyncIterator

import mss
import numpy as np
from isal import isal_zlib

from benchmarks import bare_desktop
from benchmarks.workloads.desktop import Desktop

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_EIGHT_BIT_RGB = bytes([8, 2, 0, 0, 0])


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Desktop]:
    async with bare_desktop.with_terminal():
        with mss.MSS() as screen:

            async def png() -> bytes:
                return _encoded(np.asarray(screen.grab(screen.monitors[0])))

            yield Desktop(bare_desktop.show, png)


def _encoded(bgra: np.ndarray) -> bytes:
    """By hand, since Pillow cannot be given a quicker deflate than zlib's."""
    height, width, _ = bgra.shape
    lines = np.zeros((height, 1 + 3 * width), np.uint8)  # each begins with its filter: none
    for channel in range(3):
        lines[:, 1 + channel :: 3] = bgra[..., 2 - channel]
    header = struct.pack(">II", width, height) + _EIGHT_BIT_RGB
    chunks = b"IHDR" + header, b"IDAT" + isal_zlib.compress(lines, 1), b"IEND"
    return _SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )
