"""One side's account of a `Daemon.Stream`: what it must be able to send again, and what it has
taken. protos/daemon.proto has the rules."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from google.protobuf.message import DecodeError

from capd.core import errors
from capd.core.encoded import field_header
from capd.core.limits import MIB
from capd.protos.daemon_pb2 import StreamFrame

_WINDOW_BYTES = 4 * MIB
_TELL_BYTES = MIB
_FRAME_BYTES = 64  # so that empty frames fill the window too
_LONGEST_HEADER = 5  # a tag, and a size of up to 256 MiB

END = StreamFrame(end=True).SerializeToString()
LEAVE = StreamFrame(leave=True).SerializeToString()


def framed(message: bytes) -> bytes:
    return field_header(StreamFrame.MESSAGE_FIELD_NUMBER, len(message)) + message  # in one copy


def parse_frame(data: bytes) -> StreamFrame:
    try:
        return StreamFrame.FromString(data)
    except DecodeError:
        raise errors.InvalidArgument("The message is not a valid capd.v1.StreamFrame.") from None


def _lone_message(data: bytes) -> memoryview | None:
    """What `framed` was given, where it lies. Parsing would copy it twice."""
    for start in range(2, min(len(data), _LONGEST_HEADER) + 1):
        if data[:start] == field_header(StreamFrame.MESSAGE_FIELD_NUMBER, len(data) - start):
            return memoryview(data)[start:]
    return None


class Ledger:
    """It does no I/O. Each side reads at all times, since a `taken` may lie behind messages that
    it has no use for yet; the window bounds what piles up."""

    def __init__(self) -> None:
        self.inbox: deque[tuple[memoryview | StreamFrame, int]] = deque()
        self.taken = 0
        self.delivered = 0
        """How many of our frames the other side has taken."""
        self.heard_end = self.heard_leave = False
        self.restarts = 0
        self._kept: deque[bytes] = deque()
        self._kept_bytes = self._inbox_bytes = self._untold_bytes = 0
        self._next: int | None = 0

    @property
    def has_room(self) -> bool:
        return self._kept_bytes < _WINDOW_BYTES

    def put(self, frame: bytes) -> None:
        self._kept.append(frame)
        self._kept_bytes += len(frame) + _FRAME_BYTES

    def next_frame(self) -> bytes | None:
        """What to write to the connection now, if anything."""
        if self._untold_bytes >= _TELL_BYTES:
            self._untold_bytes = 0
            return StreamFrame(taken=self.taken).SerializeToString()
        if self._next is None or self._next - self.delivered >= len(self._kept):
            return None
        self._next += 1
        return self._kept[self._next - 1 - self.delivered]

    def receive(self, data: bytes) -> None:
        if (message := _lone_message(data)) is not None:
            self._keep(message, len(data))
            return
        frame = parse_frame(data)
        if frame.leave:
            self.heard_leave = True
            return
        if frame.HasField("taken"):
            if not 0 <= frame.taken - self.delivered <= len(self._kept):
                raise errors.InvalidArgument(f"The stream cannot go on from frame {frame.taken}.")
            while self.delivered < frame.taken:
                self._kept_bytes -= len(self._kept.popleft()) + _FRAME_BYTES
                self.delivered += 1
            self._next = max(self._next or 0, frame.taken)
        if frame.end or frame.HasField("message"):
            self._keep(frame if frame.end else memoryview(frame.message), len(data))
            self.heard_end |= frame.end

    def take(self) -> memoryview | StreamFrame:
        """A message, or the frame that ends them."""
        frame, size = self.inbox.popleft()
        self.taken += 1
        self._inbox_bytes -= size
        self._untold_bytes += size
        return frame

    def restart(self) -> None:
        """For a new connection. What has not been taken comes again, and nothing is sent until
        the other side has said how far it got."""
        self.inbox.clear()
        self._inbox_bytes = self._untold_bytes = 0
        self._next = None
        self.restarts += 1
        self.heard_end = False

    def _keep(self, heard: memoryview | StreamFrame, size: int) -> None:
        if self._inbox_bytes >= _WINDOW_BYTES:
            raise errors.InvalidArgument("The stream ran over 4 MiB ahead of what was taken.")
        self.inbox.append((heard, size + _FRAME_BYTES))
        self._inbox_bytes += size + _FRAME_BYTES


class LoopLedger(Ledger):
    """With the waits, for the tasks of one event loop."""

    def __init__(self) -> None:
        super().__init__()
        self.leaving = False
        self._room, self._to_take, self._to_write = (asyncio.Event() for _ in range(3))

    async def send(self, frame: bytes) -> None:
        while not self.has_room:
            await _wait(self._room)
        self.put(frame)
        self._to_write.set()

    async def next_taken(self) -> memoryview | StreamFrame | None:
        """None once this side is leaving, and has taken all that came."""
        while not self.inbox:
            if self.leaving:
                return None
            await _wait(self._to_take)
        self._to_write.set()
        return self.take()

    def receive(self, data: bytes) -> None:
        before = self.delivered, self._next
        super().receive(data)
        if self.inbox:
            self._to_take.set()
        if (self.delivered, self._next) != before:
            self._room.set()
            self._to_write.set()

    def leave(self) -> None:
        self.leaving = True
        self._to_take.set()
        self._to_write.set()

    async def write_all(self, write: Callable[[bytes], Awaitable[object]], restarts: int) -> None:
        """Writes whatever is due, until this side leaves or a newer connection takes over."""
        while not self.leaving and restarts == self.restarts:
            if (frame := self.next_frame()) is None:
                await _wait(self._to_write)
            else:
                await write(frame)


async def _wait(event: asyncio.Event) -> None:
    event.clear()
    await event.wait()
