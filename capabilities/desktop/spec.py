"""The line that an author writes: `Desktop()`."""

import asyncio
import contextlib
import functools
import zlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from capd.capabilities.desktop import programs as system
from capd.capabilities.desktop.client import DesktopClient
from capd.capabilities.screen.views import checked_size
from capd.core import errors
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.sandbox import SandboxNeeds
from capd.protos import desktop_pb2

# No message bus runs in a session, and toolkits wait for one or warn of it.
_NO_BUS = {"NO_AT_BRIDGE": "1", "GTK_A11Y": "none"}


class Desktop(Capability):
    """An X11 desktop in each session's sandbox, `size` pixels wide and high.

    `programs` names all that an agent may launch: by default, anything. With `display`, such as
    ":0", sessions take turns at an X display that already exists, outside the sandbox.
    """

    kind = "desktop"
    descriptor = desktop_pb2.DESCRIPTOR.services_by_name["Desktop"]
    harnesses = ("computer",)

    def __init__(
        self,
        size: tuple[int, int] | None = None,
        *,
        programs: Sequence[str] | None = None,
        display: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if display is not None:
            system.parse_name(display)
            if size is not None or programs is not None:
                raise errors.InvalidArgument(
                    "Desktop(display=) takes the display as it is, with no size and no programs."
                )
        if programs is not None and not (
            isinstance(programs, list | tuple) and all(isinstance(p, str) for p in programs)
        ):
            raise errors.InvalidArgument(
                f'Desktop(programs=) is a list, such as ["mousepad"], not {programs!r:.80}.'
            )
        self._size = checked_size("Desktop(size=)", (1280, 800) if size is None else size)
        self._programs = programs
        self._display = display
        self.stands_by = not display
        self.endpoints = {} if display else {"vnc": "vnc://{host}:{port}"}

    def sandbox_needs(self, folder: Path) -> SandboxNeeds | None:
        if self._display:
            return None
        return SandboxNeeds(env={"DISPLAY": f":{self._number}", **_NO_BUS})

    @classmethod
    def diagnose(cls) -> list[str]:
        _require_extra()
        lines = [f"X server: {system.server_argv((64, 64))[0]}"]
        lines.append(f"window manager: {system.find('openbox')}")
        system.try_server()
        return lines

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        _require_extra()
        from capd.capabilities.desktop.borrowed_display import BorrowedDisplay
        from capd.capabilities.desktop.own_display import OwnDisplay, Recipe
        from capd.capabilities.desktop.service import DesktopService

        if display := self._display:
            in_use = asyncio.Lock()

            async def open_service(world: World) -> Service:
                return DesktopService(BorrowedDisplay(display, host, in_use), None)
        else:
            system.find("xkbcomp")
            recipe = Recipe(
                self._number,
                system.server_argv(self._size),
                system.manager_argv("/proc/self/fd/0"),
                system.MANAGER_SETTINGS.read_bytes(),
            )

            async def open_service(world: World) -> Service:
                own = OwnDisplay(await world.sandbox(), recipe, host.limits.processes)
                service = DesktopService(own, self._programs)
                await own.door.open(service.ensure_display)
                return service

        yield open_service

    @classmethod
    def client(cls, link: Link) -> DesktopClient:
        return DesktopClient(link)

    @functools.cached_property
    def _number(self) -> int:
        named = 0 if self.name == self.kind else 10 + zlib.crc32(self.name.encode()) % 900
        return system.free_number(20 + named)


def _require_extra() -> None:
    errors.require_extra("desktop", "Desktop()", "isal", "mss", "numpy", "PIL", "simplejpeg")
