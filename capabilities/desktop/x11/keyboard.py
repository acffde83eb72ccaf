"""Keys through XTEST. What the keyboard lacks is put on a spare keycode for as long as needed."""

import struct
from collections.abc import Callable, Iterable

from capd.capabilities.desktop.x11.connection import Connection, Packet, words
from capd.capabilities.desktop.x11.settling import Settling
from capd.capabilities.screen import keys
from capd.capabilities.screen.keys import Key
from capd.core import errors

_PRESS, _RELEASE, _MAPPING_NOTIFY = 2, 3, 34
_CHANGE_MAPPING, _GET_MAPPING = 100, 101
_CAPS_LOCK, _SHIFTS = 0xFFE5, (0xFFE1, 0xFFE2)
_RUN = 64  # characters between two turns of the loop


class Keyboard:
    def __init__(self, x: Connection, settling: Settling, fake: Callable[[int, int], None]) -> None:
        self._x = x
        self._settling = settling
        self._fake = fake
        self._stale = True
        self._levels: tuple[dict[int, int], dict[int, int]] = {}, {}
        """The keycode of each keysym, without Shift and with it."""
        self._free: list[int] = []
        self._lent: dict[int, int] = {}
        """The keysyms on spare keycodes, the least recently used first."""
        self._unread: set[int] = set()
        """Spare keycodes whose presses a program may not have looked up yet."""
        self._down: dict[int, int] = {}
        x.listeners.append(self._listen)

    async def key(self, key: Key, down: bool) -> None:
        if down:
            await self._refresh()
            shifted = self._shift_is_held() and key.shifted
            code = self._levels[shifted].get(key.keysym)
            if code is None or key.keysym in self._lent:
                await self._lend([key.keysym])
                code = self._lent[key.keysym]
            self._down[key.keysym] = code
            self._fake(_PRESS, code)
        elif key.keysym in self._down:
            self._fake(_RELEASE, self._down.pop(key.keysym))
        await self._x.sync()

    async def type(self, text: str, *, caps_lock: bool) -> None:
        await self._refresh()
        lock = self._levels[0].get(_CAPS_LOCK) if caps_lock else None
        if lock:
            self._tap(lock)
        try:
            while text:
                run = self._next_run(text)
                await self._lend(key.keysym for key in run if self._own_place(key) is None)
                self._settling.touch()
                for key in run:
                    self._tap(*(self._own_place(key) or (self._lent[key.keysym], False)))
                await self._x.sync()
                text = text[len(run) :]
        finally:
            if lock:
                self._tap(lock)

    def restore(self) -> None:
        """Leaves the keyboard as it was found."""
        for code in self._lent.values():
            self._bind(code, 0)

    def _next_run(self, text: str) -> list[Key]:
        """As much of the text as the spare keycodes can hold at once."""
        room = max(1, len(self._free) + len(self._lent.keys() - self._down.keys()))
        run: list[Key] = []
        foreign: set[int] = set()
        for key in map(keys.for_character, text[:_RUN]):
            if self._own_place(key) is None:
                foreign.add(key.keysym)
            if len(foreign) > room:
                break
            run.append(key)
        return run

    def _own_place(self, key: Key) -> tuple[int, bool] | None:
        """Its keycode on the layout, and whether it needs Shift."""
        for shifted in (key.shifted, not key.shifted):
            if key.keysym in self._levels[shifted] and (_SHIFTS[0] in self._levels[0]):
                return self._levels[shifted][key.keysym], shifted
        return None

    async def _lend(self, keysyms: Iterable[int]) -> None:
        wanted = dict.fromkeys(keysyms)
        for keysym in wanted:
            if keysym in self._lent:
                self._lent[keysym] = self._lent.pop(keysym)
        for keysym in wanted:
            if keysym not in self._lent:
                code = self._free.pop(0) if self._free else await self._reclaim(wanted)
                self._bind(code, keysym)
                self._lent[keysym] = code
        self._unread.update(self._lent[keysym] for keysym in wanted)

    async def _reclaim(self, wanted: Iterable[int]) -> int:
        busy = {*wanted, *self._down}
        oldest = next((keysym for keysym in self._lent if keysym not in busy), None)
        if oldest is None:
            raise errors.WrongState("The keyboard has no spare key for a character that it lacks.")
        # A program looks a press up when it gets to it, in the mapping as it is by then.
        if self._lent[oldest] in self._unread:
            await self._settling.wait_until_read()
            self._unread.clear()
        return self._lent.pop(oldest)

    def _bind(self, code: int, keysym: int) -> None:
        # On both levels: given one letter, the server would make it a lower and an upper case.
        self._x.send(_CHANGE_MAPPING, 1, "BBxx", code, 2, tail=struct.pack("<II", keysym, keysym))

    def _tap(self, code: int, shifted: bool = False) -> None:
        shift = [self._levels[0][_SHIFTS[0]]] if shifted and not self._shift_is_held() else []
        for pressed in (*shift, code):
            self._fake(_PRESS, pressed)
        for pressed in (code, *shift):
            self._fake(_RELEASE, pressed)

    def _shift_is_held(self) -> bool:
        return any(shift in self._down for shift in _SHIFTS)

    async def _refresh(self) -> None:
        if not self._stale:
            return
        codes = self._x.keycodes
        reply = await self._x.ask(_GET_MAPPING, 0, "BBxx", codes[0], len(codes))
        width = reply[1]
        keysyms = words(reply[32 : 32 + 4 * width * len(codes)])
        rows = {code: keysyms[n * width : (n + 1) * width] for n, code in enumerate(codes)}
        self._stale = False
        self._lent = {sym: code for sym, code in self._lent.items() if sym in rows[code]}
        self._levels, self._free = ({}, {}), []
        for code, row in rows.items():
            if not any(row):
                if code != codes[0]:  # programs take the first for "no key"
                    self._free.append(code)
            elif code not in self._lent.values():
                for level, keysym in zip(self._levels, row, strict=False):
                    level.setdefault(keysym, code)

    def _listen(self, event: Packet) -> None:
        self._stale |= event.kind == _MAPPING_NOTIFY
