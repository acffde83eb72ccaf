"""Knowing when the screen shows what input has caused."""

import asyncio
import math
import time

from capd.capabilities.desktop.x11.connection import Connection, Packet
from capd.capabilities.desktop.x11.windows import Windows

_QUIET = 0.12
_BUSY = 3.0  # for a program to say that it has read its input
_FIRST_CHANGE = 0.3  # for it to show something then
_BLIND_FIRST_CHANGE = 1.0  # for a program that cannot say so
_MOST = 1.5  # an animation never settles
_WATCH = 10.0
_LOOK_EVERY = 0.01
_CLICK = 1.0  # for a program to be done with a click before more input follows
_WITHIN_CLICK = 0.1  # any longer would turn a double click into two
_CLICK_PINGS = 8
_VERSION, _CREATE, _SUBTRACT, _NON_EMPTY = 0, 1, 3, 3


class Settling:
    def __init__(self, x: Connection, windows: Windows, damage: tuple[int, int]) -> None:
        self._x = x
        self._windows = windows
        self._opcode, self._event = damage
        self._id = x.new_id()
        self._touched = self._pressed = self._changed = -math.inf
        self._unsettled = self._expects_change = self._clicked = False
        self._rearming: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        await self._x.ask(self._opcode, _VERSION, "II", 1, 1)
        self._x.send(self._opcode, _CREATE, "IIBxxx", self._id, self._x.root, _NON_EMPTY)
        self._x.listeners.append(self._listen)

    def touch(self, *, expects_change: bool = True, releases: bool = False) -> None:
        """Input is about to be sent."""
        self._touched = time.monotonic()
        if not releases:
            self._pressed = self._touched
        self._unsettled = True
        self._expects_change |= expects_change
        self._rearm()

    async def settle(self) -> None:
        if not self._unsettled:
            return
        since, patience = self._touched, _BLIND_FIRST_CHANGE
        if await self._windows.catch_up(_BUSY):
            since, patience = time.monotonic(), _FIRST_CHANGE
        await self._quiet(since, patience if self._expects_change else 0)
        self._unsettled = self._expects_change = self._clicked = False

    async def before_button(self, *, begins: bool) -> None:
        """Once a click has begun it cannot wait long, so a program that lags catches up first."""
        if not begins:
            await self.wait_for_click(_WITHIN_CLICK)
        elif self._clicked:
            await self.wait_for_click()
        else:
            await self._windows.catch_up(_CLICK)
        self._clicked = True

    async def wait_for_click(self, seconds: float = _CLICK) -> None:
        """A program that asks the server something while it handles a click, as for the selection,
        reads later input and pings meanwhile. Each ping outlasts one question: GTK asks several."""
        if self._clicked:
            self._clicked = False
            await self._windows.catch_up(seconds, pings=_CLICK_PINGS)

    async def wait_until_read(self) -> None:
        """Returns when the active program has, as far as can be told, read all its input."""
        if await self._windows.catch_up(_BUSY):
            await asyncio.sleep(_LOOK_EVERY)
        else:
            await self._quiet(self._touched, _BLIND_FIRST_CHANGE)

    async def _quiet(self, since: float, patience: float) -> None:
        deadline = since + _MOST
        while True:
            # Changes that a busy server or a busy daemon has yet to pass on are not quiet.
            now = time.monotonic()
            self._rearm()
            await self._x.sync()
            due = max(since, self._changed) + _QUIET
            if self._changed < self._pressed:
                due = max(due, self._touched + patience)
            elif self._changed < self._touched:  # it has answered the press, which may be all
                due = max(due, self._touched + min(patience, _FIRST_CHANGE))
            if now >= min(due, deadline):
                return
            await asyncio.sleep(min(due - now, _QUIET))

    def _listen(self, event: Packet) -> None:
        if event.kind == self._event:
            self._changed = time.monotonic()
            # The server reports one change and then waits, so an animation costs nothing later.
            if self._unsettled and not self._rearming and self._changed < self._touched + _WATCH:
                self._rearming = asyncio.get_running_loop().call_later(_LOOK_EVERY, self._rearm)

    def _rearm(self) -> None:
        if self._rearming:
            self._rearming.cancel()
            self._rearming = None
        self._x.send(self._opcode, _SUBTRACT, "III", self._id, 0, 0)
