"""The daemon's end of `capd.core.shortcut`."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable

from capd.core import errors
from capd.core.frame_stream import FrameStream
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.core.shortcut import BEAT_SECONDS, MAX_PUBLIC_BYTES, private_lanes
from capd.daemon.accepting import accepted
from capd.daemon.holds import Hold
from capd.daemon.wire import Pieces, Wire

_FIRST_CALL_SECONDS = 10


class Shortcuts:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy: set[FrameStream] = set()
        self._timer: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def serving(self, private_name: str) -> AsyncIterator[None]:
        async def accept(listener: socket.socket) -> None:
            async for line in accepted(listener):
                self.take(line, MAX_MESSAGE_BYTES)

        address = private_lanes(private_name)
        with socket.create_server(address, family=socket.AF_UNIX, backlog=1024) as listener:
            self._tasks.add(asyncio.create_task(accept(listener)))
            try:
                yield
            finally:
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks)

    def take(self, line: socket.socket, limit: int = MAX_PUBLIC_BYTES) -> None:
        """Serves a connection until it ends."""
        self._tasks.add(task := asyncio.create_task(self._serve(line, limit)))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, line: socket.socket, limit: int) -> None:
        lane = _Lane(self._wire, self._busy, self._start_beating, limit)
        try:
            await self._loop.connect_accepted_socket(lambda: lane, line)
        except OSError:
            line.close()
            return
        try:
            # A refused lane just closes. Its client turns to gRPC, which says why.
            with contextlib.suppress(TimeoutError, errors.Error):
                await lane.serve()
        finally:
            lane.abort()

    def _start_beating(self) -> None:
        self._timer = self._timer or self._loop.call_later(BEAT_SECONDS, self._beat)

    def _beat(self) -> None:
        self._timer = None
        for lane in list(self._busy):
            lane.beat()
            self._start_beating()


class _Lane(FrameStream):
    """Once admitted, it begins each call as it arrives, with no task between."""

    def __init__(
        self, wire: Wire, busy: set[FrameStream], start_beating: Callable[[], None], limit: int
    ) -> None:
        super().__init__(on_end=self._end, limit=limit)
        self._wire = wire
        self._busy = busy
        self._start_beating = start_beating
        self._hold: Hold | None = None
        self._desert: Callable[[], None] | None = None
        self._over = asyncio.Event()

    async def serve(self) -> None:
        async with asyncio.timeout(_FIRST_CALL_SECONDS):
            frame = await self.receive()
        if frame is None or self.ended:
            return
        async with self._wire.hold_for(frame) as self._hold:
            self.frame_received(frame)
            del frame  # an idle lane keeps nothing large
            await self._over.wait()

    def frame_received(self, frame: bytes) -> None:
        if self._hold is None:
            super().frame_received(frame)
        elif self._hold.busy or self._hold.expired or self.has_unsent:
            self.abort()  # a client that does not read its replies must not pile them up here
        else:
            self._hold.busy = True
            self._busy.add(self)
            self._start_beating()
            self._desert = self._wire.answer(frame, self._reply)

    def _reply(self, pieces: Pieces) -> None:
        assert self._hold is not None
        self.send(*pieces)
        self._hold.busy, self._desert = False, None
        self._busy.discard(self)

    def _end(self) -> None:
        self._busy.discard(self)
        self._over.set()
        if self._desert:
            self._desert()
