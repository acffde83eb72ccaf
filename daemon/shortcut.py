"""The daemon's end of `capd.core.shortcut`."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator

from capd.core import errors
from capd.core.frame_stream import FrameStream
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.core.shortcut import BEAT_SECONDS, MAX_PUBLIC_BYTES, private_lanes
from capd.daemon.accepting import accepted
from capd.daemon.wire import Wire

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
        task = asyncio.current_task()
        assert task is not None
        lane = FrameStream(on_end=task.cancel, limit=limit)
        try:
            await self._loop.connect_accepted_socket(lambda: lane, line)
        except OSError:
            line.close()
            return
        try:
            # A refused lane just closes. Its client turns to gRPC, which says why.
            with contextlib.suppress(TimeoutError, errors.Error):
                await self._answer(lane)
        finally:
            self._busy.discard(lane)
            lane.abort()

    async def _answer(self, lane: FrameStream) -> None:
        async with asyncio.timeout(_FIRST_CALL_SECONDS):
            frame = await lane.receive()
        if frame is None:
            return
        async with self._wire.hold_for(frame) as hold:
            # A client that does not read its replies must not pile them up here.
            while frame is not None and not lane.has_unsent and not hold.expired:
                self._busy.add(lane)
                self._timer = self._timer or self._loop.call_later(BEAT_SECONDS, self._beat)
                hold.busy = True
                lane.send(*await self._wire.reply_to(frame))
                hold.busy = False
                self._busy.discard(lane)
                del frame  # an idle lane keeps nothing large
                frame = await lane.receive()

    def _beat(self) -> None:
        self._timer = self._loop.call_later(BEAT_SECONDS, self._beat) if self._busy else None
        for lane in list(self._busy):
            lane.beat()
