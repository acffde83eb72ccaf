"""Tells a stalled network from a slow call.

Quick pings on the calls' own connection would wait behind their data, and take a slow link for a
dead one. So they go over a second connection, which opens once a call has had to wait.
"""

import asyncio
import weakref
from typing import Any

import grpc
import grpc.aio

from capd.client.dialling import Dial

_TICK_SECONDS = 0.2
_REMEMBERED_TICKS = 5  # so that the clean-up after a failed call does not wait all over again
# Shares of the patience: for a ping's answer, and then for a new connection.
_PING_SHARE, _DOWN_SHARE = 0.4, 0.85
_CANARY = {
    "grpc.keepalive_time_ms": 500,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.client_idle_timeout_ms": 30_000,
}


class Vigil:
    """For one event loop. It counts ticks, so time for which the loop was blocked is left out."""

    def __init__(self, dial: Dial) -> None:
        self.stalled: weakref.WeakSet[Any] = weakref.WeakSet()
        """The calls that it cancelled."""
        self._dial = dial
        self._waiting: dict[Any, int] = {}  # each call, and the tick at which it began
        self._ticks = self._ticks_down = self._ticks_idle = 0
        self._hung = False
        self._timer: asyncio.TimerHandle | None = None
        self._canary: grpc.aio.Channel | None = None

    @property
    def has_given_up(self) -> bool:
        return self._ticks_down * _TICK_SECONDS >= self._dial.patience * _DOWN_SHARE

    def watch(self, call: Any) -> None:
        if self._dial.remote:
            self._waiting[call] = self._ticks
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def release(self, call: Any) -> None:
        self._waiting.pop(call, None)

    def heard(self) -> None:
        self._ticks_down, self._hung = 0, False

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._canary:
            await self._canary.close()

    def _tick(self) -> None:
        self._ticks += 1
        self._ticks_idle = 0 if self._waiting else self._ticks_idle + 1
        if self._ticks_idle > _REMEMBERED_TICKS:
            self._timer, self._ticks_down = None, 0
            return
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        overdue = [call for call, began in self._waiting.items() if self._ticks - began > 1]
        if overdue and self._has_stalled():
            for call in overdue:
                self.stalled.add(call)
                call.cancel()

    def _has_stalled(self) -> bool:
        ping_seconds = min(self._dial.patience, 86400) * _PING_SHARE
        if self._canary is None:
            ping = {"grpc.http2.ping_timeout_ms": int(ping_seconds * 1000) + 1}
            self._canary = self._dial.channel(_CANARY | ping)
        state = self._canary.get_state(True)
        if state is grpc.ChannelConnectivity.READY:
            self.heard()
        elif state is grpc.ChannelConnectivity.TRANSIENT_FAILURE and not self._hung:
            # It was refused at once, as by a balancer that lets only old connections go on.
            self._ticks_down = 0
        else:
            self._ticks_down += 1
            self._hung |= self._ticks_down * _TICK_SECONDS >= min(ping_seconds / 2, 2)
        return self.has_given_up
