"""One sandbox as the daemon uses it: its calls, its sidecars and copies, and its end."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Literal

from capd.core.errors import SessionClosed
from capd.daemon.sandbox.calls.files import FileCalls
from capd.daemon.sandbox.calls.processes import ProcessCalls
from capd.daemon.sandbox.calls.sockets import SocketCalls
from capd.daemon.sandbox.channel import Channel, wait_for_exit
from capd.daemon.sandbox.fence import Fence
from capd.daemon.sandbox.inside import wire
from capd.daemon.sandbox.orders import Base, Beside, Order
from capd.daemon.sandbox.snapshot import Snapshot

_CLOSE_SECONDS = 30.0


class SessionSandbox(ProcessCalls, FileCalls, SocketCalls):
    def __init__(
        self,
        channel: Channel,
        pidfd: int,
        *,
        isolated: bool,
        env: Mapping[str, str],
        workspace: str,
        base: Base,
        fence: Fence,
        make: Callable[[Order], Awaitable["SessionSandbox"]],
        forget: Callable[["SessionSandbox"], None],
    ) -> None:
        super().__init__(channel, env, fence)
        self._pidfd = pidfd
        self._isolated = isolated
        self._workspace = workspace
        self._base = base
        self._make = make
        self._sidecars: dict[SessionSandbox, str | None] = {}
        self._bequests: dict[str, int] = {}  # the files that named sidecars are to start with
        self._pausing = asyncio.Lock()
        self._forget = forget
        self._closing: asyncio.Task[None] | None = None

    async def clean_room(self) -> "SessionSandbox":
        """A new sandbox with a copy of this one's /workspace as it is now. The caller closes it."""
        return await self.with_workspace(self._base, roomy=True)

    async def with_workspace(self, base: Base, *, roomy: bool = False) -> "SessionSandbox":
        """A new sandbox on `base`, with this one's changes to /workspace."""
        (changes,) = await self._open("open_changes")
        try:
            return await self._make(Order(base, workspace=changes, roomy=roomy))
        finally:
            os.close(changes)

    async def sidecar(
        self, workspace: Path | Literal["shared"] | None = None, *, name: str | None = None
    ) -> "SessionSandbox":
        self.channel.check()
        namespaces = await self._open("open_namespaces") if self._isolated else []
        files = self._bequests.pop(name, None) if name else None
        base = Base() if self._base.image else self._base  # its programs are the daemon's
        try:
            beside = Beside(namespaces, workspace, self._workspace)
            sidecar = await self._make(Order(base, files=files, beside=beside))
        finally:
            wire.close_all(namespaces if files is None else [*namespaces, files])
        if not self.alive:
            await sidecar.close()
            self.channel.check()
        self._sidecars = {other: n for other, n in self._sidecars.items() if not other._is_gone}
        self._sidecars[sidecar] = name
        self.fence.extend_to(sidecar.fence)
        return sidecar

    def bequeath(self, sidecars: Mapping[str, int]) -> None:
        self._bequests = {name: os.dup(files) for name, files in sidecars.items()}

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[Snapshot]:
        """Its own files and its named sidecars', which no process changes during the block."""
        async with self._pausing, contextlib.AsyncExitStack() as stack:
            running = {other: name for other, name in self._sidecars.items() if other.alive}
            for sandbox in (self, *running):
                stack.callback(sandbox._resume)
                await sandbox._pause()
            live = Snapshot((await self._open("open_files"))[0])
            stack.callback(live.release)
            live.sidecars.update({name: os.dup(fd) for name, fd in self._bequests.items()})
            for sidecar, name in running.items():
                if name:
                    (live.sidecars[name],) = await sidecar._open("open_files")
            yield live

    async def close(self) -> None:
        """Returns when the sandbox's processes are gone."""
        if self._closing is None:
            if self._isolated:  # without namespaces, the supervisor must live to clear up
                self._kill_supervisor()
            self.channel.end(SessionClosed("The session is closed."))
            self._closing = asyncio.create_task(self._end_supervisor())
        await asyncio.shield(self._closing)

    @property
    def _is_gone(self) -> bool:
        return self._closing is not None and self._closing.done()

    def _kill_supervisor(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            signal.pidfd_send_signal(self._pidfd, signal.SIGKILL)

    async def _end_supervisor(self) -> None:
        try:
            await asyncio.gather(*(sidecar.close() for sidecar in self._sidecars))
            if not await wait_for_exit(self._pidfd, _CLOSE_SECONDS):
                self._kill_supervisor()
                await wait_for_exit(self._pidfd, _CLOSE_SECONDS)
        finally:
            wire.close_all([self._pidfd, *self._bequests.values()])
            self._bequests = {}
            await self.fence.take_down()
            self._forget(self)
