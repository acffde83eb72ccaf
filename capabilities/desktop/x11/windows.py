"""Windows, their properties, and the window manager (ICCCM and EWMH)."""

import contextlib
import itertools
import struct
import time
from dataclasses import dataclass

from capd.capabilities.desktop.x11.connection import Connection, Packet, Refused, words
from capd.capabilities.screen.backend import Box

_PROPERTY_NOTIFY, _CLIENT_MESSAGE = 28, 33
_CREATE_WINDOW, _CHANGE_ATTRIBUTES, _GET_ATTRIBUTES, _CONFIGURE = 1, 2, 3, 12
_GET_GEOMETRY, _QUERY_TREE, _GET_PROPERTY, _SEND_EVENT = 14, 15, 20, 25
_TRANSLATE, _SET_FOCUS, _GET_FOCUS = 40, 42, 43
_EVENT_MASK, _STACK_MODE, _INPUT_ONLY, _VIEWABLE = 0x800, 0x40, 2, 2
_SUBSTRUCTURE, _REDIRECT, _PROPERTY_CHANGE = 0x80000, 0x100000, 0x400000
_MOST_WINDOWS = 256
_MANAGER_SECONDS = 1
_LOOK_EVERY = 0.1


@dataclass(frozen=True)
class WindowFacts:
    id: int
    title: str
    program: str
    box: Box
    active: bool
    visible: bool


class Windows:
    def __init__(self, x: Connection) -> None:
        self._x = x
        self._pings = itertools.count(1)
        self.own = x.new_id()
        """Never shown. It receives what other programs send to the daemon."""
        shape = (0, 0, 1, 1, 0, _INPUT_ONLY, 0)
        x.send(
            _CREATE_WINDOW,
            0,
            "IIhhHHHHIII",
            self.own,
            x.root,
            *shape,
            _EVENT_MASK,
            _PROPERTY_CHANGE,
        )
        x.send(_CHANGE_ATTRIBUTES, 0, "III", x.root, _EVENT_MASK, _SUBSTRUCTURE)

    async def property(self, window: int, name: str, most: int = 4096) -> bytes:
        return (await self.typed_property(window, name, most))[1]

    async def typed_property(
        self, window: int, name: str, most: int, *, delete: bool = False
    ) -> tuple[int, bytes]:
        """Its type, and about `most` of its bytes. Nothing, if it or its window is missing."""
        atom = await self._x.atom(name)
        try:
            reply = await self._x.ask(
                _GET_PROPERTY, delete, "5I", window, atom, 0, 0, most // 4 + 1
            )
        except Refused:
            return 0, b""
        return reply.word(8), reply[32 : 32 + min(most + 4, reply.word(16) * reply[1] // 8)]

    async def size(self, window: int) -> tuple[int, int]:
        width, height = (await self._x.ask(_GET_GEOMETRY, 0, "I", window)).read("HH", 16)
        return width, height

    async def managed(self) -> bool:
        """Whether a window manager is running. A dead one's window is gone."""
        name = "_NET_SUPPORTING_WM_CHECK"
        check = words(await self.property(self._x.root, name))
        return bool(check and await self.property(check[0], name))

    async def ids(self) -> list[int]:
        """The programs' windows, from the back to the front."""
        x = self._x
        if await self.managed():
            listed = await self.property(x.root, "_NET_CLIENT_LIST_STACKING", 1 << 18)
            return words(listed)[-_MOST_WINDOWS:]
        children = words((await x.ask(_QUERY_TREE, 0, "I", x.root))[32:])
        return [child for child in children[-_MOST_WINDOWS:] if await self._is_shown(child)]

    async def describe(self, window: int) -> WindowFacts | None:
        """None if it has closed."""
        x = self._x
        try:
            size = await self.size(window)
            place = (await x.ask(_TRANSLATE, 0, "IIhh", window, x.root, 0, 0)).read("hh", 12)
        except Refused:
            return None
        title = (await self.property(window, "_NET_WM_NAME")).decode(errors="replace")
        title = title or (await self.property(window, "WM_NAME")).decode("latin-1")
        program = (await self.property(window, "WM_CLASS")).rstrip(b"\0").rpartition(b"\0")[2]
        active, visible = window == await self._active(), await self._is_shown(window)
        box = Box(place[0], place[1], *size)
        return WindowFacts(window, title, program.decode("latin-1"), box, active, visible)

    async def focus(self, window: int) -> None:
        if await self.managed():
            await self._tell_manager(window, "_NET_ACTIVE_WINDOW", 2)  # 2: the user wants it
        else:
            self._x.send(_CONFIGURE, 0, "IHxxI", window, _STACK_MODE, 0)
            self._x.send(_SET_FOCUS, 1, "II", window, 0)

    async def manager_answers(self, seconds: float) -> bool:
        """Asks the window manager a question, which it answers after all its earlier events."""
        extents = await self._x.atom("_NET_FRAME_EXTENTS")
        with self._x.expecting(lambda event: self.changed_own(event, extents)) as answer:
            await self._tell_manager(self.own, "_NET_REQUEST_FRAME_EXTENTS")
            return await self._x.arrival(answer, seconds) is not None

    async def wait_for_manager(self) -> None:
        """It holds each click until it has looked at it, while later keys go straight through."""
        supported = words(await self.property(self._x.root, "_NET_SUPPORTED"))
        if await self._x.atom("_NET_REQUEST_FRAME_EXTENTS") in supported and await self.managed():
            await self.manager_answers(_MANAGER_SECONDS)

    async def catch_up(self, seconds: float, *, pings: int = 1) -> bool:
        """Waits for the window manager, which passes clicks on, and then for the active program,
        to work through their events. False if that program has no way to say when it has."""
        await self.wait_for_manager()
        window, ping = await self._active(), await self._x.atom("_NET_WM_PING")
        if ping not in words(await self.property(window, "WM_PROTOCOLS")):
            return False
        deadline = time.monotonic() + seconds
        for _ in range(pings):
            if not await self._answers_ping(window, ping, deadline):
                return False
        return True

    def changed_own(self, event: Packet, atom: int) -> bool:
        return event.kind == _PROPERTY_NOTIFY and event.read("II4xB", 4) == (self.own, atom, 0)

    def send_event(self, window: int, mask: int, event: bytes) -> None:
        self._x.send(_SEND_EVENT, 0, "II32s", window, mask, event)

    async def _answers_ping(self, window: int, ping: int, deadline: float) -> bool:
        x, stamp = self._x, next(self._pings)

        def is_pong(event: Packet) -> bool:
            return event.kind == _CLIENT_MESSAGE and event.read("II", 12) == (ping, stamp)

        message = _message(window, await x.atom("WM_PROTOCOLS"), ping, stamp, window)
        with x.expecting(is_pong) as pong:
            self.send_event(window, 0, message)
            for _ in range(round((deadline - time.monotonic()) / _LOOK_EVERY)):
                if await x.arrival(pong, _LOOK_EVERY):
                    return True
                if not await self._is_shown(window):  # the input has closed it
                    break
        return False

    async def _active(self) -> int:
        if await self.managed():
            return Packet(await self.property(self._x.root, "_NET_ACTIVE_WINDOW")).word(0)
        return (await self._x.ask(_GET_FOCUS, 0)).word(8)

    async def _is_shown(self, window: int) -> bool:
        with contextlib.suppress(Refused):
            state, is_popup = (await self._x.ask(_GET_ATTRIBUTES, 0, "I", window)).read("BB", 26)
            return state == _VIEWABLE and not is_popup
        return False

    async def _tell_manager(self, window: int, name: str, *values: int) -> None:
        message = _message(window, await self._x.atom(name), *values)
        self.send_event(self._x.root, _SUBSTRUCTURE | _REDIRECT, message)


def _message(window: int, kind: int, *values: int) -> bytes:
    return struct.pack(f"<BBxxII{len(values)}I", _CLIENT_MESSAGE, 32, window, kind, *values)
