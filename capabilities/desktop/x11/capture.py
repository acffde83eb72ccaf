"""The screen's pixels through MIT-SHM, and the pointer's through XFIXES."""

import asyncio
import fcntl
import mmap
import os
import struct

import numpy as np

from capd.capabilities.desktop.x11.connection import Connection, Packet, Refused
from capd.capabilities.screen.backend import Frame

_DETACH, _GET_IMAGE, _ATTACH_FD, _Z_PIXMAP = 2, 4, 6, 2
_VERSION, _GET_CURSOR_IMAGE = 0, 4


class SharedMemory:
    """A frame that it gives is valid until the next `grab`."""

    def __init__(self, x: Connection) -> None:
        self._x = x
        self._opcode = 0
        self._segment = 0
        self._pixels = memoryview(b"")

    async def grab(self, width: int, height: int) -> Frame:
        x = self._x
        if len(self._pixels) != 4 * width * height:
            await self._attach(4 * width * height)
        area = x.root, 0, 0, width, height, 0xFFFFFFFF, _Z_PIXMAP
        await x.ask(self._opcode, _GET_IMAGE, "IhhHHIBxxxII", *area, self._segment, 0)
        return Frame(self._pixels, width, height)

    def release(self) -> None:
        """The memory goes with the last frame that is still in use."""
        self._pixels = memoryview(b"")

    async def _attach(self, size: int) -> None:
        x = self._x
        self._opcode, _ = await x.extension("MIT-SHM")
        self.release()
        if self._segment:
            x.send(self._opcode, _DETACH, "I", self._segment)
        self._segment = x.new_id()
        fd = os.memfd_create("screen", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            os.ftruncate(fd, size)
            # If the server could shrink it, reading it would kill the daemon with SIGBUS.
            seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
            await x.send_descriptor(
                fd, self._opcode, _ATTACH_FD, struct.pack("<I4x", self._segment)
            )
            self._pixels = memoryview(mmap.mmap(fd, size, prot=mmap.PROT_READ))
        finally:
            os.close(fd)


async def with_pointer(x: Connection, frame: Frame) -> Frame:
    opcode, _ = await x.extension("XFIXES")
    await x.ask(opcode, _VERSION, "II", 4, 0)
    try:
        cursor = await x.ask(opcode, _GET_CURSOR_IMAGE)
    except Refused:  # a program has hidden it
        return frame
    return await asyncio.to_thread(_drawn, frame, cursor)


def _drawn(frame: Frame, cursor: Packet) -> Frame:
    x, y, width, height, hot_x, hot_y = cursor.read("hhHHHH", 8)
    left, top = x - hot_x, y - hot_y
    x0, x1 = max(left, 0), min(left + width, frame.width)
    y0, y1 = max(top, 0), min(top + height, frame.height)
    if x0 >= x1 or y0 >= y1 or len(cursor) != 32 + 4 * width * height:
        return frame
    data = bytearray(frame.data)
    screen = np.frombuffer(data, np.uint8).reshape(frame.height, frame.width, 4)[y0:y1, x0:x1]
    shape = np.frombuffer(cursor, np.uint8, offset=32).reshape(height, width, 4)
    shape = shape[y0 - top : y1 - top, x0 - left : x1 - left]
    showing = 255 - shape[..., 3:].astype(np.uint32)
    screen[:] = np.minimum(shape + screen * showing // 255, 255)  # its alpha is premultiplied
    return Frame(data, frame.width, frame.height)
