"""The caller's end of `capd.core.shortcut`.

It only ever saves time: a call that it cannot take, or loses, goes through gRPC under its request
id. So a proxy that speaks only HTTP/2 works, and gRPC's pings alone decide that a daemon is gone.
"""

import asyncio
import contextlib
import socket
import time
from typing import Any

from capd.client.dialling import Dial
from capd.client.vigil import Vigil
from capd.core.address import Address
from capd.core.frame_stream import FrameStream
from capd.core.shortcut import BEAT_SECONDS, MAX_PUBLIC_BYTES, private_lanes
from capd.protos import daemon_pb2

_RENEW = "/capd.v1.Daemon/Renew"
_MAX_IDLE = 64
_MISSED_BEATS = 3
_MISSED_BEATS_PRIVATE = 20  # no network lies between, so silence is most likely load
_OPEN_SECONDS = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 600.0


class _Lane(FrameStream):
    def cancel(self) -> None:
        """As a `Vigil` ends a call."""
        self.abort()


class Shortcut:
    """The lanes of one event loop."""

    def __init__(self, dial: Dial, vigil: Vigil) -> None:
        self._dial = dial
        self._vigil = vigil
        self._loop = asyncio.get_running_loop()
        self._idle: list[_Lane] = []
        self._busy: set[_Lane] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._opening: asyncio.Future[Any] | None = None
        self._pause = _FIRST_PAUSE_SECONDS
        self._paused_until = 0.0
        self._closed = False

    async def exchange(self, frame: bytes) -> bytes | None:
        """The answer, or None if the call should be sent through gRPC."""
        if self._dial.remote and len(frame) > MAX_PUBLIC_BYTES:
            return None
        while self._idle and self._idle[-1].ended:
            self._idle.pop()
        lane = self._idle.pop() if self._idle else await self._open_private()
        if lane is None:
            return None
        reply = None
        self._busy.add(lane)
        self._timer = self._timer or self._loop.call_later(BEAT_SECONDS, self._listen_for_beats)
        self._vigil.watch(lane)
        try:
            lane.send(frame)
            reply = await lane.receive()
            return reply
        finally:
            self._vigil.release(lane)
            self._busy.discard(lane)
            if reply is not None and len(self._idle) < _MAX_IDLE:
                self._idle.append(lane)
            else:
                lane.abort()

    def widen(self, token: str) -> None:
        """After a call went through gRPC: opens a lane at the public port for a later one.

        No call waits for that, as what listens there may not be the daemon itself.
        """
        wanted = self._dial.has_public_lanes and not (self._idle or self._opening or self._closed)
        if wanted and time.monotonic() > self._paused_until:
            # Unlike a bare task, it does not complain when the program exits with it pending.
            self._opening = asyncio.gather(self._open_public(token))
            self._opening.add_done_callback(self._note_opening)

    async def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        self._drop_idle()
        for lane in list(self._busy):
            lane.abort()
        await asyncio.sleep(0)  # their sockets close in a callback

    def _listen_for_beats(self) -> None:
        """It counts its own turns, so time for which this loop was blocked is left out."""
        self._timer = None
        for lane in list(self._busy):
            lane.silences += 1
            if lane.silences > (_MISSED_BEATS if self._dial.remote else _MISSED_BEATS_PRIVATE):
                lane.abort()
                self._drop_idle()  # they have gone the same way
        if self._busy:
            self._timer = self._loop.call_later(BEAT_SECONDS, self._listen_for_beats)

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().abort()

    async def _open_private(self) -> _Lane | None:
        if not self._dial.private:
            return None
        line = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        if line.connect_ex(private_lanes(self._dial.private)):
            line.close()
            return None
        return (await self._loop.create_unix_connection(_Lane, sock=line))[1]

    async def _open_public(self, token: str) -> None:
        async with asyncio.timeout(_OPEN_SECONDS):
            self._idle.append(await self._greet(token))

    def _note_opening(self, opening: "asyncio.Future[Any]") -> None:
        self._opening = None
        if opening.cancelled() or opening.exception():
            self._paused_until = time.monotonic() + self._pause
            self._pause = min(self._pause * 4, _LONGEST_PAUSE_SECONDS)
        else:
            self._pause = _FIRST_PAUSE_SECONDS

    async def _greet(self, token: str) -> _Lane:
        address = Address.parse(self._dial.target)
        _, lane = await self._loop.create_connection(_Lane, address.host.strip("[]"), address.port)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(lane.abort)
            unlimited, lane.limit = lane.limit, MAX_PUBLIC_BYTES  # a stranger may answer anything
            lane.send(daemon_pb2.Call(method=_RENEW, token=token).SerializeToString())
            reply = daemon_pb2.Reply.FromString(await lane.receive() or b"")
            if not daemon_pb2.RenewResponse.FromString(reply.response).wire:
                raise ConnectionRefusedError
            lane.limit = unlimited
            on_failure.pop_all()
        return lane
