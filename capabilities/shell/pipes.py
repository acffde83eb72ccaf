"""Reading what processes print, on the loop and in bounded memory."""

import asyncio
import os
from collections.abc import Callable
from contextvars import ContextVar

from capd.core.limits import MIB

_READ_BYTES = 64 << 10  # at each turn of the loop, so that a flood delays nobody
_LARGEST_PIPE = MIB
_REST_SECONDS = 0.002

CAPTURES: ContextVar["list[Capture] | None"] = ContextVar("captures", default=None)
"""Where it is set, each new `Capture` joins it, so that a running command can be watched."""


def open_pipe() -> tuple[int, int]:
    """A pipe whose read end never blocks."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    return reader, writer


class Tap:
    """Passes what arrives on a non-blocking descriptor to `sink`, and b"" at its end."""

    def __init__(self, fd: int, sink: Callable[[bytes], None]) -> None:
        self.fd = fd
        self.ended = False
        self._sink = sink
        self._loop = asyncio.get_running_loop()
        self._watching = False
        self._starting = self._loop.call_soon(self.resume)  # once the command is on its way

    def resume(self) -> None:
        if not self._watching and not self.ended:
            self._watching = True
            self._loop.add_reader(self.fd, self._read)

    def pause(self) -> None:
        self._starting.cancel()
        if self._watching:
            self._watching = False
            self._loop.remove_reader(self.fd)

    def rest(self) -> None:
        """Pauses briefly, so that a flood which nobody reads does not cost the daemon a core."""
        self.pause()
        self._loop.call_later(_REST_SECONDS, self.resume)

    def stop(self) -> None:
        """Pauses for good."""
        self.ended = True
        self.pause()

    def catch_up(self) -> None:
        """Reads what has been written so far, but does not chase a writer that goes on."""
        left = _LARGEST_PIPE + 1
        while left > 0 and not self.ended and (count := self._read()):
            left -= count

    def _read(self) -> int:
        try:
            data = os.read(self.fd, _READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # how a pty or a socket says that its other end has gone
            data = b""
        if not data:
            self.stop()
        self._sink(data)
        return len(data)


class Capture(Tap):
    """Keeps the head and the tail of a stream."""

    def __init__(self, fd: int, limit: int) -> None:
        self._limit = limit
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0
        super().__init__(fd, self._keep)
        if (watched := CAPTURES.get()) is not None:
            watched.append(self)

    @property
    def truncated(self) -> bool:
        return self._total > self._limit

    def latest(self, count: int) -> bytes:
        head = b"" if self.truncated else self._head[-count:]
        return bytes(head + self._tail[-count:])[-count:]

    def finish(self) -> bytes:
        """Stops reading, and gives at most `limit` bytes."""
        self.catch_up()
        self.pause()
        head, tail = self._head, self._tail
        if not self.truncated:
            return bytes(head + tail)
        note = b"\n[... %d bytes cut ...]\n"
        room = len(note % self._total)
        if room > len(head):
            return bytes(head + tail)
        end, start = len(head) - room, 0
        # Cut between characters, so that valid text stays valid.
        for _ in range(3):
            end -= end > 0 and head[end] & 0xC0 == 0x80
            start += tail[start] & 0xC0 == 0x80
        missing = self._total - end - (len(tail) - start)
        return bytes(head[:end] + note % missing + tail[start:])

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        self._total += len(data)
        room = self._limit // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._head) + len(self._tail) - self._limit)]


class Drains:
    """Pipes that background children still hold. Closing one would kill them with SIGPIPE."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._taps: dict[int, Tap] = {}

    def adopt(self, tap: Tap) -> None:
        """Takes over a tap's descriptor, and closes it when its last writer has."""
        fd, ended = tap.fd, tap.ended
        tap.stop()
        if ended:
            os.close(fd)
            return
        if len(self._taps) >= self._most:
            self._drop(next(iter(self._taps)))
        self._taps[fd] = Tap(fd, lambda data: self._discard(fd, data))

    def close(self) -> None:
        for fd in list(self._taps):
            self._drop(fd)

    def _discard(self, fd: int, data: bytes) -> None:
        if data:
            self._taps[fd].rest()
        else:
            self._drop(fd)

    def _drop(self, fd: int) -> None:
        tap = self._taps.pop(fd)
        tap.stop()
        os.close(fd)
