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


class Vigil:
    """For one event loop. It counts ticks, so time for which the loop was blocked is left out."""

    def __init__(self, dial: Dial) -> None:
        self.stalled: weakref.WeakSet[Any] = weakref.WeakSet()
        """The calls that it cancelled."""
        self._dial = dial
        self._waiting: dict[Any, int] = {}  # each call, and the tick at which it began
        self._ticks = self._ticks_down = self._ticks_idle = 0
        self._timer: asyncio.TimerHandle | None = None
        self._canary: grpc.aio.Channel | None = None

    @property
    def has_given_up(self) -> bool:
        return self._ticks_down * _TICK_SECONDS >= self._dial.patience

    def watch(self, call: Any) -> None:
        if self._dial.remote:
            self._waiting[call] = self._ticks
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def release(self, call: Any) -> None:
        self._waiting.pop(call, None)

    def heard(self) -> None:
        self._ticks_down = 0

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
        patience = self._dial.patience
        self._canary = self._canary or self._dial.channel(
            keepalive_time_ms=500,
            keepalive_timeout_ms=800,
            keepalive_permit_without_calls=1,
            client_idle_timeout_ms=30_000,
            min_reconnect_backoff_ms=int(min(patience, 86400) * 1000) + 10_000,
        )
        state = self._canary.get_state(True)
        # A refusal is no stall: a balancer may turn new connections away and let old ones finish.
        if state in (grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.TRANSIENT_FAILURE):
            self._ticks_down = 0
        else:
            self._ticks_down += 1
        return self.has_given_up
