"""A gRPC channel for each event loop that calls, since a channel works on one loop only."""

import asyncio
import contextlib
import os
from typing import Any

import grpc
import grpc.aio

from capd.client.dialling import Dial
from capd.client.grpc_calls import Lane
from capd.client.line import Line
from capd.client.shortcut import Shortcut
from capd.client.vigil import Vigil
from capd.core import errors

_opened_by: "dict[LoopChannel, int]" = {}  # the process that made each open channel


class LoopChannel:
    """It closes when it is told to, or when its loop ends as `asyncio.run` ends one."""

    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._line: Line[grpc.aio.Channel] | None = None
        self.vigil = Vigil(dial)
        self.shortcut = Shortcut(dial, self.vigil)
        self.idle: list[Lane] = []
        self.closing = asyncio.Event()
        # Unlike a bare task, it does not complain when the program exits with it pending.
        self.life = asyncio.gather(self._live())
        _opened_by[self] = os.getpid()

    @property
    def line(self) -> Line[grpc.aio.Channel]:
        """Made on first use: a caller that has a shortcut may never need gRPC's threads."""
        self._line = self._line or Line(self._dial, self._dial.channel)
        return self._line

    @property
    def channel(self) -> grpc.aio.Channel:
        return self.line.channel

    @property
    def open_lane(self) -> Any:
        return self.channel.stream_stream("/capd.v1.Daemon/Calls")

    def heard(self) -> None:
        self.line.heard()
        self.vigil.heard()

    async def _live(self) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            await self.closing.wait()
        self.closing.set()
        del _opened_by[self]
        await self.shortcut.close()
        while self.idle:
            self.idle.pop().cancel()
        if self._line:
            # gRPC logs a traceback for what completes after its loop has closed. This completes at
            # once, behind the lanes.
            await self.channel.wait_for_state_change(grpc.ChannelConnectivity.SHUTDOWN)
        await self.vigil.close()
        for channel in self._line.opened if self._line else ():
            await channel.close()


class Channels:
    def __init__(self, dial: Dial) -> None:
        # gRPC's fork handlers crash one child in six, even a child that never uses it.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        self._dial = dial
        self._by_loop: dict[asyncio.AbstractEventLoop, LoopChannel] = {}

    def current(self) -> LoopChannel:
        loop = asyncio.get_running_loop()
        here = self._by_loop.get(loop)
        if here is None or here.closing.is_set():
            if set(_opened_by.values()) - {os.getpid()}:
                raise errors.Unsupported(
                    "This process was forked from one that is connected to a daemon, and gRPC "
                    'does not survive that. Start it with multiprocessing.get_context("spawn").'
                )
            for other in list(self._by_loop):
                if other.is_closed():
                    self._by_loop.pop(other, None)
            here = self._by_loop[loop] = LoopChannel(self._dial)
        return here

    async def close(self) -> None:
        channels, self._by_loop = self._by_loop, {}
        for loop, channel in channels.items():
            with contextlib.suppress(RuntimeError):  # its loop has closed
                loop.call_soon_threadsafe(channel.closing.set)
        if here := channels.get(asyncio.get_running_loop()):
            await asyncio.wait([here.life])
