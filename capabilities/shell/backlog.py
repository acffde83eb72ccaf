"""The latest output of a spawned process, for any number of readers."""

import asyncio
import functools
import itertools
from collections.abc import AsyncGenerator, Sequence

from capd.capabilities.shell.pipes import Drains, Tap
from capd.protos import shell_pb2 as pb

_CHUNK_BYTES = 256 << 10
_SWAP_STREAMS = bytes.maketrans(b"\0\1", b"\1\0")
_FIRST_READER = object()  # holds the start of the output for a reader that is on its way


class Backlog:
    """stdout and stderr in the order of their arrival, under one count of bytes.

    While somebody reads, a full backlog makes the process wait. Otherwise its oldest bytes go.
    """

    def __init__(self, fds: Sequence[int], limit: int, drains: Drains, patience: float) -> None:
        """`patience` is how long the process waits for a reader that takes nothing."""
        self._patience = patience
        self._limit = limit
        self._drains = drains
        self._data = bytearray()
        self._streams = bytearray()  # for each byte of data: 0 for stdout, 1 for stderr
        self._start = 0
        self._readers: dict[object, int] = {_FIRST_READER: 0}
        self._waiting: asyncio.TimerHandle | None = None
        self._finished = False
        self._changed = asyncio.Event()
        self._taps = [Tap(fd, functools.partial(self._add, n)) for n, fd in enumerate(fds)]

    async def read(self, offset: int, follow: bool) -> AsyncGenerator[pb.OutputChunk, None]:
        reader, stop = object(), self._end
        self._readers[reader] = offset
        self.expect_no_reader()
        try:
            while True:
                if follow and self._finished:
                    follow, stop = False, self._end
                if offset < (self._end if follow else stop):
                    chunk = self._chunk_at(max(offset, self._start))
                    self._readers[reader] = offset = chunk.offset + len(chunk.data)
                    self._make_room()
                    yield chunk
                    await asyncio.sleep(0)
                elif follow:
                    self._changed.clear()
                    await self._changed.wait()
                else:
                    return
        finally:
            self._readers.pop(reader, None)
            self._make_room()

    def latest(self, count: int) -> bytes:
        return bytes(self._data[-count:])

    def expect_no_reader(self) -> None:
        self._readers.pop(_FIRST_READER, None)
        self._make_room()

    def result(self, exit_code: int) -> pb.RunResult:
        data, streams = self._data[-self._limit :], self._streams[-self._limit :]
        stdout, stderr = bytes(data), b""
        if 1 in streams:
            stdout = bytes(itertools.compress(data, streams.translate(_SWAP_STREAMS)))
            stderr = bytes(itertools.compress(data, streams))
        truncated = self._end > self._limit
        return pb.RunResult(exit_code=exit_code, stdout=stdout, stderr=stderr, truncated=truncated)

    def finish(self) -> None:
        """The process has exited. What its background children print is still kept."""
        for tap in self._taps:
            tap.catch_up()
        self._finished = True
        self._changed.set()

    def close(self) -> None:
        taps, self._taps = self._taps, []
        for tap in taps:
            self._drains.adopt(tap)
        self._stop_waiting()
        self._finished = True
        self._changed.set()

    @property
    def _end(self) -> int:
        return self._start + len(self._data)

    def _chunk_at(self, offset: int) -> pb.OutputChunk:
        at = offset - self._start
        change = self._streams.find(1 - self._streams[at], at, at + _CHUNK_BYTES)
        data = bytes(self._data[at : at + _CHUNK_BYTES if change < 0 else change])
        return pb.OutputChunk(offset=offset, data=data, stderr=bool(self._streams[at]))

    def _add(self, stream: int, data: bytes) -> None:
        self._data += data
        self._streams += bytes([stream]) * len(data)
        self._changed.set()
        self._make_room()
        if self._start and not self._readers:
            self._taps[stream].rest()

    def _make_room(self) -> None:
        due = self._end - self._limit
        start = min([due, *self._readers.values()])
        if start > self._start:
            del self._data[: start - self._start], self._streams[: start - self._start]
            self._start = start
            self._stop_waiting()
        if self._start >= due or not self._taps:
            return
        for tap in self._taps:
            tap.pause()
        if not self._waiting:
            loop = asyncio.get_running_loop()
            self._waiting = loop.call_later(self._patience, self._leave_behind)

    def _stop_waiting(self) -> None:
        if self._waiting:
            self._waiting.cancel()
            self._waiting = None
            for tap in self._taps:
                tap.resume()

    def _leave_behind(self) -> None:
        self._readers = {one: at for one, at in self._readers.items() if at > self._start}
        self._stop_waiting()
        self._make_room()
