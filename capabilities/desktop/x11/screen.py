"""An X display as a `ScreenBackend`."""

import math
from collections.abc import Awaitable, Callable
from typing import Self, TypeAlias

from capd.capabilities.desktop.x11 import capture
from capd.capabilities.desktop.x11.clipboard import Clipboard
from capd.capabilities.desktop.x11.connection import Connection, Packet
from capd.capabilities.desktop.x11.keyboard import Keyboard
from capd.capabilities.desktop.x11.settling import Settling
from capd.capabilities.desktop.x11.windows import Windows
from capd.capabilities.screen import views
from capd.capabilities.screen.backend import Button, Frame, Shot
from capd.capabilities.screen.keys import Key

Grab: TypeAlias = Callable[[int, int], Awaitable[Frame]]

_PRESS, _RELEASE, _MOTION = 4, 5, 6
_FAKE_INPUT, _QUERY_POINTER, _CAPS_LOCK = 2, 38, 2
_BUTTONS = {"left": 1, "middle": 2, "right": 3, "back": 8, "forward": 9}
_UP, _DOWN, _LEFT, _RIGHT = 4, 5, 6, 7


class XScreen:
    def __init__(self, x: Connection, grab: Grab, xtest: int, damage: tuple[int, int]) -> None:
        self.x = x
        self.windows = Windows(x)
        self.settling = Settling(x, self.windows, damage)
        self.keyboard = Keyboard(x, self.settling, self._fake)
        self.clipboard = Clipboard(x, self.windows)
        self._grab = grab
        self._xtest = xtest
        self._size = (0, 0)

    @classmethod
    async def open(cls, x: Connection, grab: Grab, cookie: bytes = b"") -> Self:
        try:
            await x.open(cookie)
            if x.depth != 24:
                raise x.close(f"has {x.depth} bits of colour, not 24")
            screen = cls(x, grab, (await x.extension("XTEST"))[0], await x.extension("DAMAGE"))
            await screen.settling.start()
        except BaseException:
            x.close()
            raise
        return screen

    async def size(self) -> tuple[int, int]:
        width, height = await self.windows.size(self.x.root)
        if not views.fits(width, height):
            raise self.x.close(f"has a screen of {width} x {height}, which is beyond the limits")
        self._size = width, height
        return self._size

    async def position(self) -> tuple[int, int]:
        x, y = (await self._pointer()).read("hh", 16)
        return x, y

    async def move(self, x: int, y: int) -> None:
        await self.settling.wait_for_click()
        self.settling.touch(expects_change=False)
        self._fake(_MOTION, 0, x, y)
        await self.x.sync()

    async def button(self, button: Button, down: bool, count: int) -> None:
        await self.settling.before_button(begins=down and count == 1)
        self.settling.touch(releases=not down)
        self._fake(_PRESS if down else _RELEASE, _BUTTONS[button])
        await (self.windows.wait_for_manager() if down else self.x.sync())

    async def wheel(self, dx: float, dy: float) -> None:
        for notches, back, forth in ((dx, _LEFT, _RIGHT), (dy, _UP, _DOWN)):
            for _ in range(math.ceil(abs(notches))):
                self.settling.touch()
                for kind in (_PRESS, _RELEASE):
                    self._fake(kind, back if notches < 0 else forth)
                await self.x.sync()

    async def key(self, key: Key, down: bool) -> None:
        if down:
            await self.settling.wait_for_click()
        self.settling.touch(releases=not down)
        await self.keyboard.key(key, down)

    async def type(self, text: str) -> None:
        await self.settling.wait_for_click()
        (held,) = (await self._pointer()).read("H", 24)
        await self.keyboard.type(text, caps_lock=bool(held & _CAPS_LOCK))

    async def settle(self) -> None:
        await self.settling.settle()

    async def capture(self, shot: Shot) -> Frame:
        frame = await self._grab(*self._size)
        return await capture.with_pointer(self.x, frame) if shot.pointer else frame

    async def _pointer(self) -> Packet:
        return await self.x.ask(_QUERY_POINTER, 0, "I", self.x.root)

    def _fake(self, kind: int, detail: int, x: int = 0, y: int = 0) -> None:
        self.x.send(self._xtest, _FAKE_INPUT, "BBxxII8xhh8x", kind, detail, 0, self.x.root, x, y)
