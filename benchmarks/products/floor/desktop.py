"""A grab into shared memory and the quickest deflate, on one core of the caller's process."""

import contextlib
import mmap
import os
import struct
from collections.abc import AsyncIterator, Callable

import numpy as np
from isal import isal_zlib
from mss.linux import xcb
from numpy.typing import NDArray

from benchmarks import bare_desktop
from benchmarks.workloads.desktop import SIZE, Desktop

_ALL_PLANES = 0xFFFFFFFF
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_EIGHT_BIT_RGB = bytes([8, 2, 0, 0, 0])


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Desktop]:
    async with bare_desktop.with_terminal():
        grab = _camera()

        async def png() -> bytes:
            return _encoded(grab())

        yield Desktop(bare_desktop.show, png)


def _camera() -> Callable[[], NDArray[np.uint8]]:
    """On mss's bindings, since `mss.MSS` refuses to share memory with Xvnc."""
    xcb.initialize()
    x, screen = xcb.connect(None)
    root = xcb.setup_roots(xcb.get_setup(x))[screen].root
    width, height = SIZE
    shared = os.memfd_create("screen")
    os.ftruncate(shared, 4 * width * height)
    bgra = np.frombuffer(mmap.mmap(shared, 0), np.uint8).reshape(height, width, 4)
    segment = xcb.ShmSeg(xcb.generate_id(x).value)
    xcb.shm_attach_fd(x, segment, shared, read_only=False)

    def grab() -> NDArray[np.uint8]:
        xcb.shm_get_image(x, root, 0, 0, *SIZE, _ALL_PLANES, xcb.ImageFormat.ZPixmap, segment, 0)
        return bgra

    return grab


def _encoded(bgra: NDArray[np.uint8]) -> bytes:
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
