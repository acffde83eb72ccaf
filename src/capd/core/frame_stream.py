"""Length-prefixed frames on an event loop, between two ends that take turns."""

import asyncio
from collections.abc import Callable
from typing import cast

from capd.core.frames import HEADER
from capd.core.limits import MIB

_FIRST_BYTES = 1 << 14
_KEPT_BYTES = 8 * MIB
_BEAT = b"\xff"  # no frame is so large as to begin with it


class FrameStream(asyncio.BufferedProtocol):
    def __init__(self, on_end: Callable[[], object] = lambda: None, limit: int = 1 << 32) -> None:
        """A frame of more than `limit` bytes, or one sent out of turn, ends the stream."""
        self.ended = False
        self.limit = limit
        self.silences = 0
        """For its owner to count. Whatever arrives sets it to 0."""
        self._on_end = on_end
        self._buffer = bytearray(_FIRST_BYTES)
        self._filled = 0
        self._unread: bytes | None = None
        self._reader: asyncio.Future[None] | None = None

    @property
    def has_unsent(self) -> bool:
        return not self.ended and self._transport.get_write_buffer_size() > 0

    def send(self, *pieces: bytes | memoryview) -> None:
        """Sends the frame that `pieces` make."""
        if self.ended:
            return
        size = sum(map(len, pieces))
        if size < _FIRST_BYTES:
            self._transport.write(b"".join((HEADER.pack(size), *pieces)))
        else:
            self._transport.writelines((HEADER.pack(size), *pieces))

    def beat(self) -> None:
        """Between frames, a sign of life that the other end skips."""
        if not self.ended:
            self._transport.write(_BEAT)

    async def receive(self) -> bytes | None:
        """The next frame, or None once the stream has ended. Cancelling it loses no frame."""
        if self._unread is None and not self.ended:
            self._reader = self._loop.create_future()
            await self._reader
        frame, self._unread = self._unread, None
        return frame

    def frame_received(self, frame: bytes) -> None:
        """Keeps it for `receive`. A subclass may take it at once instead."""
        self._unread = frame
        self._wake()

    def abort(self) -> None:
        if not self.ended:
            self.ended = True
            self._transport.abort()
            self._wake()
            self._on_end()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)  # or uvloop holds a write until its turn ends
        self._loop = asyncio.get_running_loop()

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort()

    def get_buffer(self, sizehint: int) -> memoryview:
        return memoryview(self._buffer)[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        self.silences = 0
        if self._buffer[0] == _BEAT[0]:
            rest = self._buffer[: self._filled].lstrip(_BEAT)
            self._filled = len(rest)
            self._buffer[: self._filled] = rest
        if self._filled < HEADER.size:
            return
        end = HEADER.size + HEADER.unpack_from(self._buffer)[0]
        if end - HEADER.size > self.limit or self._filled > end or self._unread is not None:
            self.abort()
        elif end > len(self._buffer):
            self._buffer = self._buffer + bytes(end - len(self._buffer))
        elif self._filled == end:
            self._filled = 0
            self.frame_received(bytes(memoryview(self._buffer)[HEADER.size : end]))
            if end > _KEPT_BYTES:
                self._buffer = bytearray(_FIRST_BYTES)

    def _wake(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)
