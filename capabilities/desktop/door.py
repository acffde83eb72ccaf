"""A display's listening socket, held so that the first program to connect starts the desktop."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterator

from capd.core import errors
from capd.core.sandbox import Sandbox

# Socket activation: an X server serves descriptor 3, with the clients that already wait there.
_ACTIVATE = ("/bin/sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"', "sh")


class Door:
    def __init__(self, sandbox: Sandbox, name: str) -> None:
        self._sandbox = sandbox
        self._name = name
        self._knocked = asyncio.Event()
        self._answering: asyncio.Task[None] | None = None
        self.listener: socket.socket | None = None

    async def open(self, start_desktop: Callable[[], Awaitable[object]]) -> None:
        self.listener = await self._sandbox.listen(self._name)
        self._answering = asyncio.create_task(self._answer(start_desktop))
        self.watch()

    def watch(self) -> None:
        """Until the next program connects."""
        if self.listener:
            asyncio.get_running_loop().add_reader(self.listener.fileno(), self._knock)

    @contextlib.contextmanager
    def handing_over(self, argv: list[str]) -> Iterator[tuple[list[str], list[int]]]:
        """An X server's command, and its descriptors from 3 on."""
        if self.listener is None:
            yield argv, []
        else:
            with self.listener.dup() as copy:
                yield [*_ACTIVATE, *argv], [copy.fileno()]

    def close(self) -> None:
        """Programs that wait are turned away."""
        if self.listener:
            self._look_away()
            self.listener.close()
            self.listener = None

    async def retire(self) -> None:
        self.close()
        if self._answering:
            self._answering.cancel()
            await asyncio.wait([self._answering])

    def _knock(self) -> None:
        self._look_away()
        self._knocked.set()

    def _look_away(self) -> None:
        if self.listener:
            asyncio.get_running_loop().remove_reader(self.listener.fileno())

    async def _answer(self, start_desktop: Callable[[], Awaitable[object]]) -> None:
        try:
            with contextlib.suppress(errors.Error):  # the desktop's next call meets it again
                while await self._knocked.wait():
                    self._knocked.clear()
                    await start_desktop()
        finally:
            self.close()
