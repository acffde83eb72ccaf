"""Makes a daemon's sandboxes, at the level of isolation that the host allows."""

import asyncio
import contextlib
import errno
import logging
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from pathlib import Path

from capd.core.errors import (
    BadEnvironment,
    Crashed,
    DaemonFull,
    Error,
    FileError,
    InvalidArgument,
    LimitExceeded,
    SessionClosed,
    Unsupported,
)
from capd.daemon.sandbox import hiding, host
from capd.daemon.sandbox.calls.checks import checked_variables
from capd.daemon.sandbox.channel import Channel, Refused, descriptors
from capd.daemon.sandbox.choosing import Choice
from capd.daemon.sandbox.config import SandboxConfig
from capd.daemon.sandbox.fence import Fences
from capd.daemon.sandbox.fork_server import ForkServer
from capd.daemon.sandbox.inside import linux
from capd.daemon.sandbox.inside.plan import HOSTNAME
from capd.daemon.sandbox.levels import Level, Unisolated
from capd.daemon.sandbox.namespaces import Namespaces
from capd.daemon.sandbox.orders import Base, Order
from capd.daemon.sandbox.session_sandbox import SessionSandbox
from capd.daemon.sandbox.snapshot import Snapshot
from capd.daemon.sandbox.spares import Spares

_VARIABLES = {
    "PATH": host.PROGRAM_PATH,
    "LANG": "C.UTF-8",
    "SHELL": "/bin/bash",
    "TAR_OPTIONS": "--no-same-owner",  # the sandbox has no other owner to give files to
    "EMAIL": f"root@{HOSTNAME}",  # lets git commit, and yields to any configured address
}
_SHORTAGES = (errno.ENOSPC, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)


@contextlib.asynccontextmanager
async def open_sandboxes(config: SandboxConfig) -> AsyncIterator["Sandboxes"]:
    """Starts the fork server and proves that a sandbox can be made. Closes every one at the end."""
    if sys.platform != "linux" or linux.MACHINE not in linux.SUPPORTED_MACHINES:
        raise Unsupported("The daemon needs Linux on x86-64 or ARM64. Run it in a container.")
    _check_seed(config.needs.workspace)
    sandboxes = Sandboxes(config)
    try:
        await sandboxes._start()
        yield sandboxes
    finally:
        await sandboxes._close()


class Sandboxes:
    def __init__(self, config: SandboxConfig) -> None:
        self.config = config
        try:
            self._variables = checked_variables(config.needs.env)
        except InvalidArgument as error:
            raise BadEnvironment(f"The sessions' variables are wrong. {error}") from None
        self._stage = config.scratch.resolve() / "sandboxes"
        self._level: Level = Unisolated(config, self._stage)
        self.fences = Fences(config.limits)
        self._server: ForkServer | None = None
        self._changing = asyncio.Lock()  # held to change the server, or what is hidden
        self._changes = 0
        self._open: set[SessionSandbox] = set()
        self._spares = Spares(lambda base: self._make(Order(base)))
        self._blanks = Spares(self._make_blank)  # for forks and restores to fill
        self._closed = False

    @property
    def isolation(self) -> str:
        return self._level.name

    @property
    def one_at_a_time(self) -> bool:
        """Whether sessions would be within each other's reach, on one network and /workspace."""
        return self.isolation == "landlock"

    @property
    def user(self) -> tuple[int, int] | None:
        """Who owns the files of sandboxes with layers. None at a level that has no layers."""
        return self._level.user if isinstance(self._level, Namespaces) else None

    @property
    def trees(self) -> list[str]:
        """The folders that have layers. Files that were saved under others do not fit."""
        return self._level.trees if isinstance(self._level, Namespaces) else []

    async def create(self, base: Base, start: Snapshot | None = None) -> SessionSandbox:
        if start is None:
            return await self._spares.take(base)
        sandbox = await self._make(Order(base, files=start.files))
        sandbox.bequeath(start.sidecars)
        return sandbox

    async def keep(self, files: int) -> int:
        """A copy of a sandbox's files, in memory, which lasts as long as its descriptor."""
        async with self._copier() as copier:
            room = self.config.limits.disk_bytes
            return descriptors(await copier.call("keep_files", room, self.user, fds=[files]))[0]

    async def store(self, files: int, folder: int) -> int:
        """Copies a sandbox's files into a folder that `user` owns, and returns their size."""
        async with self._copier() as copier:
            size, _ = await copier.call("store_files", self.user, fds=[files, folder], timeout=None)
            return int(size)

    async def hide(self, paths: Iterable[Path]) -> None:
        """Hides host paths, which need not exist yet, from the sandboxes made from now on."""
        if isinstance(self._level, Unisolated):
            return
        resolved = await asyncio.to_thread(hiding.resolve, [Path(path) for path in paths])
        await self._change(lambda: self._level.hide(resolved))

    async def _change(self, change: Callable[[], Awaitable[bool]]) -> None:
        async with self._changing:
            changed = await change()
            self._changes += changed
        if changed:
            self._spares.discard()
            self._blanks.discard()
            self._spares.keep(Base())

    async def _start(self) -> None:
        self._stage.mkdir()
        self._stage.chmod(0o711)
        await self.fences.open(self.config.scratch)
        choice = Choice(self.config)
        for name, make_level in choice.levels.items():
            self._server = ForkServer()  # it loads while the host is surveyed
            try:
                self._level = await asyncio.to_thread(make_level, self.config, self._stage)
                await self._level.prepare(self._server)
                first = await self._build(Order())
                break
            except Refused as refusal:
                choice.refused(name, refusal)
                await self._server.close()
                self._level.close()
                self._level = Unisolated(self.config, self._stage)  # nothing more to close
        else:
            raise choice.failure()
        if self.one_at_a_time:
            logging.getLogger("capd").warning(choice.caveat())
            await asyncio.gather(self._spares.close(), first.close())  # one would take /workspace
        else:
            self._spares.add(Base(), first)

    async def _close(self) -> None:
        self._closed = True
        await asyncio.gather(self._spares.close(), self._blanks.close())
        await asyncio.gather(*(sandbox.close() for sandbox in list(self._open)))
        if self._server is not None:
            await self._server.close()
        self._level.close()
        await self.fences.close()

    async def _fork(self, namespaces: Sequence[int]) -> Channel:
        async with self._changing:
            self._refuse_if_closed()
            server = self._server
            if server is None or not server.alive:
                if server is not None:
                    await server.close()
                server = self._server = ForkServer()
                try:
                    await self._level.prepare(server)
                except BaseException:
                    await server.close()
                    raise
        return await server.fork(namespaces)

    @contextlib.asynccontextmanager
    async def _copier(self) -> AsyncIterator[Channel]:
        """A supervisor that builds no sandbox. Unlike a session's own, it can read any mode."""
        try:
            channel = await self._fork(())
            try:
                yield channel
            finally:
                channel.end(SessionClosed("The copy has ended."))
        except Refused as refusal:
            kind = LimitExceeded if refusal.errno in _SHORTAGES else FileError
            raise kind(f"The session's files cannot be copied: {refusal}.") from None

    async def _make(self, order: Order) -> SessionSandbox:
        with _explaining():
            try:
                return await self._build(order)
            except Crashed:  # perhaps the fork server, whose death had not been noticed
                pass
            except Refused as refusal:
                if refusal.errno != errno.EINVAL or not isinstance(self._level, Namespaces):
                    raise
                await self._change(self._level.adapt)
            return await self._build(order)

    async def _make_blank(self, base: Base) -> SessionSandbox:
        with _explaining():
            return await self._begin(Order(base))

    async def _build(self, order: Order) -> SessionSandbox:
        changes = self._changes
        ahead = order.files is not None and not order.beside
        sandbox = await (self._blanks.take(order.base) if ahead else self._begin(order))
        try:
            try:
                await self._level.fill(sandbox.channel, order)
            except Refused as refusal:
                raise FileError(f"The workspace cannot be copied: {refusal}.") from None
            await sandbox.channel.call("finish")
        except BaseException:
            await sandbox.close()
            raise
        if changes != self._changes:  # such as something hidden meanwhile
            await sandbox.close()
            return await self._build(order)
        return sandbox

    async def _begin(self, order: Order) -> SessionSandbox:
        """A sandbox that has its namespaces and limits, and no files yet."""
        if order.beside and isinstance(order.beside.workspace, Path):
            _check_seed(order.beside.workspace)
        channel = await self._fork(order.beside.namespaces[:2] if order.beside else ())
        fence = self.fences.around(channel, self.isolation, roomy=order.roomy)
        sandbox = None
        try:
            begun = await self._level.begin(channel, order)
            sandbox = SessionSandbox(
                channel,
                begun.pidfd,
                isolated=isinstance(self._level, Namespaces),
                env={**_VARIABLES, **begun.variables, **self._variables},
                workspace=begun.workspace,
                base=order.base,
                fence=fence,
                make=self._make,
                forget=self._open.discard,
            )
            self._open.add(sandbox)
            self._refuse_if_closed()
            await fence.put_up()
        except BaseException:
            channel.end(SessionClosed("The sandbox was never finished."))
            await (sandbox.close() if sandbox else fence.take_down())
            raise
        return sandbox

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise SessionClosed("The daemon is shutting down.")


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (Refused, OSError) as refusal:
        if refusal.errno in _SHORTAGES:
            raise DaemonFull(  # which, unlike a session's own limit, is not the agent's doing
                f"The host has no room for another sandbox ({refusal}). Close some sessions."
            ) from None
        raise Crashed(f"A sandbox could not be made ({refusal}).") from None


def _check_seed(seed: Path | None) -> None:
    if seed is not None and not (os.path.isdir(seed) and os.access(seed, os.R_OK | os.X_OK)):
        raise BadEnvironment(
            f"The workspace folder {seed} does not exist, or is not a folder that can be read. "
            "Make it, or correct `workspace=`."
        )
