"""What a desktop's service needs of a display, the session's own or a borrowed one."""

import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from capd.capabilities.desktop.x11.screen import XScreen
from capd.core import errors
from capd.core.role import Role
from capd.protos import desktop_pb2 as pb


@dataclass(frozen=True)
class Program:
    ending: Callable[[], Awaitable[tuple[int, str]]]
    """Waits for its exit code, and the last that it printed."""
    kill: Callable[[], Awaitable[None]]
    let_run: Callable[[], None]
    """Nobody wants its output any more."""


class Display(Protocol):
    @property
    def name(self) -> str:
        """The value for DISPLAY."""

    async def open(self, note: Callable[[str], None]) -> XScreen: ...

    async def tend(self, screen: XScreen, note: Callable[[str], None]) -> None:
        """Before each call: restarts what has died around a living X server."""

    async def lose(self, why: str) -> errors.Error:
        """Clears up after a lost connection, and gives the error for it."""

    async def start(self, request: pb.DesktopLaunchRequest, role: Role) -> Program: ...

    async def vnc(self) -> socket.socket: ...

    async def close(self) -> None: ...
