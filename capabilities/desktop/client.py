"""`session.desktop`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from capd.capabilities.screen.client import ScreenClient
from capd.capabilities.screen.values import checked_number, checked_text, checked_whole
from capd.capabilities.shell.wire import checked_env, path_text
from capd.core.errors import InvalidArgument
from capd.protos import desktop_pb2 as pb

_LAUNCH_SECONDS = 300


@dataclass(frozen=True)
class Window:
    """Its place and size are those of its contents, in the caller's coordinates."""

    id: int
    title: str
    program: str
    x: int
    y: int
    width: int
    height: int
    active: bool
    """It has the keyboard."""

    @classmethod
    def _from_wire(cls, window: pb.DesktopWindow) -> Self:
        box = window.region
        x, y, width, height = int(box.x), int(box.y), int(box.width), int(box.height)
        return cls(window.id, window.title, window.program, x, y, width, height, window.active)


class DesktopClient(ScreenClient):
    """A session's desktop. If it dies, one call raises `Restarting`, and the next starts anew."""

    async def launch(
        self,
        argv: str | Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 30,
    ) -> Window:
        """Starts a program, and returns once its window is up. A string is split into words.

        Raises `NotFound` if it is not installed, `WrongState` if it ends with no window, and
        `Timeout`, having ended it, if none comes.
        """
        request = pb.DesktopLaunchRequest(
            argv=_words(argv),
            cwd=None if cwd is None else path_text(cwd),
            env=checked_env(env),
            timeout=checked_number("timeout", timeout),
            view=self._view,
        )
        window = await self._link.call("Launch", request, pb.DesktopWindow, timeout=_LAUNCH_SECONDS)
        return Window._from_wire(window)

    async def windows(self) -> list[Window]:
        """The open windows, from the back to the front."""
        request = pb.DesktopWindowsRequest(view=self._view)
        listed = await self._link.call("Windows", request, pb.DesktopWindows)
        return [Window._from_wire(window) for window in listed.windows]

    async def focus(self, window: Window | int) -> Window:
        """Raises a window and gives it the keyboard."""
        number = window.id if isinstance(window, Window) else checked_whole("A window's id", window)
        request = pb.DesktopFocusRequest(id=number, view=self._view)
        return Window._from_wire(await self._link.call("Focus", request, pb.DesktopWindow))

    async def clipboard(self) -> str:
        """The clipboard's text: empty if it holds none."""
        request = pb.DesktopGetClipboardRequest()
        return (await self._link.call("GetClipboard", request, pb.DesktopClipboard)).text

    async def set_clipboard(self, text: str) -> None:
        request = pb.DesktopClipboard(text=checked_text("What is copied", text))
        await self._link.call("SetClipboard", request, pb.DesktopSetClipboardResponse)


def _words(argv: object) -> list[str]:
    if isinstance(argv, str):
        try:
            argv = shlex.split(argv)
        except ValueError as error:
            raise InvalidArgument(f"{argv!r:.80} cannot be split into words: {error}.") from None
    if not isinstance(argv, list | tuple):
        raise InvalidArgument(f'launch takes a list, such as ["xterm"], not {argv!r:.80}.')
    words = (os.fspath(word) if isinstance(word, os.PathLike) else word for word in argv)
    return [checked_text("A program's argument", word) for word in words]
