"""One sandbox as the daemon uses it. `capd.core.sandbox` documents the calls."""

import asyncio
import contextlib
import errno
import itertools
import os
import signal
import socket
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from capd.core.errors import (
    FileError,
    FileNotFound,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    SessionClosed,
    Timeout,
)
from capd.core.role import Role
from capd.core.sandbox import WORKSPACE, Entry, Job, PendingFile, Process
from capd.daemon.sandbox.channel import Channel, Refused, Reply, descriptors, wait_for_exit
from capd.daemon.sandbox.fence import Fence
from capd.daemon.sandbox.inside import wire
from capd.daemon.sandbox.orders import Base, Beside, Order
from capd.daemon.sandbox.snapshot import Snapshot

_CONNECT_SECONDS = 10.0
_CLOSE_SECONDS = 30.0
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_HINTS = {
    errno.ENOSPC: " The session has used up its disk, Limits(disk_bytes=).",
    errno.ELOOP: " Links must end at a file, and not pass through /proc.",
}


class SessionSandbox:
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
        self.fence = fence
        self._channel = channel
        self._pidfd = pidfd
        self._isolated = isolated
        self._env = env
        self._workspace = workspace
        self._base = base
        self._make = make
        self._sidecars: dict[SessionSandbox, str | None] = {}
        self._bequests: dict[str, int] = {}  # the files that named sidecars are to start with
        self._pausing = asyncio.Lock()
        self._resumed: asyncio.Event | None = None  # while it is paused
        self._forget = forget
        self._numbers = itertools.count(1)
        self._running: dict[int, _Process] = {}
        self._closing: asyncio.Task[None] | None = None
        channel.on_exit = self._record_exit
        channel.on_end = self._wake_waiters

    @property
    def channel(self) -> Channel:
        return self._channel

    @property
    def alive(self) -> bool:
        return self._channel.ended is None

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        role: Role,
        fds: Sequence[int],
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        tty: bool = False,
    ) -> Process:
        words = [_text(word, "A command") for word in argv]
        if not words or not words[0]:
            raise InvalidArgument("The command is empty. Name a program to run.")
        variables = {**self._env, **self.fence.variables, **check_variables(env or {})}
        folder = _text(cwd or WORKSPACE, "A path")
        for fd in fds:
            if stat.S_ISFIFO(os.fstat(fd).st_mode):  # the session's user is not the pipe's owner
                os.fchmod(fd, 0o666)
        await self._outwait_pause()
        start = next(self._numbers)
        process = self._running[start] = _Process(self._channel, start)
        request = start, words, variables, folder, role == Role.AGENT, tty
        try:
            (process.pid, code), _ = await self._channel.call("spawn", *request, fds=fds)
        except Refused as refusal:
            del self._running[start]
            raise _file_error(f"start in {folder!r}", refusal) from None
        except BaseException:
            self._running.pop(start, None)
            self._channel.tell("kill_start", start)
            raise
        if code is not None:
            self._record_exit(start, code)
        return process

    async def open_pty(self) -> tuple[int, int]:
        try:
            master, slave = await self._open("open_pty")
        except Refused as refusal:
            raise LimitExceeded(
                f"The session cannot open another terminal ({refusal}). Close some first."
            ) from None
        return master, slave

    async def connect(self, address: int | str) -> socket.socket:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if isinstance(address, int):
                    return await self._connect_port(address)
                return await self._connect_path(_text(address, "A path"))
        except TimeoutError:
            raise Timeout(f"What listens on {address!r} in the session does not accept.") from None

    async def listen(self, name: str) -> socket.socket | None:
        with contextlib.suppress(Refused, OSError), contextlib.ExitStack() as on_failure:
            (fd,) = await self._open("open_socket", int(socket.AF_UNIX))
            listener = on_failure.enter_context(socket.socket(fileno=fd))
            listener.bind(f"\0{name}")
            listener.listen()
            on_failure.pop_all()
            return listener
        return None

    async def listen_on_port(self, port: int) -> socket.socket:
        """A socket that listens on the sandbox's loopback."""
        with contextlib.ExitStack() as on_failure:
            (fd,) = await self._open("open_socket", int(socket.AF_INET))
            listener = on_failure.enter_context(socket.socket(fileno=fd))
            listener.bind(("127.0.0.1", port))
            listener.listen(socket.SOMAXCONN)
            on_failure.pop_all()
            return listener

    async def open_read(self, path: str) -> int:
        return descriptors(await self._file_call("read", "open_read", path))[0]

    async def open_write(self, path: str, *, mode: int | None = None) -> PendingFile:
        number = next(self._numbers)
        try:
            reply = await self._file_call("write", "begin_write", path, _mode(mode), number)
            return _PendingFile(self, number, path, descriptors(reply)[0])
        except BaseException:
            self._channel.tell("drop_write", number)
            raise

    async def stat(self, path: str, *, follow: bool = True) -> Entry:
        fields, _ = await self._file_call("look at", "stat", path, follow)
        return Entry(*fields)

    async def list_folder(self, path: str) -> list[Entry]:
        listed, _ = await self._file_call("list", "list_folder", path)
        entries = []
        for fields in listed:
            entries.append(Entry(*fields))
            if len(entries) % 2000 == 0:
                await asyncio.sleep(0)
        return entries

    async def make_folder(self, path: str, *, mode: int | None = None) -> None:
        await self._file_call("make the folder", "make_folder", path, _mode(mode))

    async def make_link(self, path: str, target: str) -> None:
        await self._file_call("make the link", "make_link", path, _text(target, "A link's target"))

    async def kill_agent(self) -> None:
        """Kills all that descends from a `Role.AGENT` spawn, and returns when it is gone."""
        await self._channel.call("kill_agent")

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
        self._channel.check()
        namespaces = await self._open("open_namespaces") if self._isolated else []
        files = self._bequests.pop(name, None) if name else None
        base = Base() if self._base.image else self._base  # its programs are the daemon's
        try:
            beside = Beside(namespaces, workspace, self._workspace)
            sidecar = await self._make(
                Order(base, files=files, furnished=files is None, beside=beside)
            )
        finally:
            wire.close_all(namespaces if files is None else [*namespaces, files])
        if not self.alive:
            await sidecar.close()
            self._channel.check()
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
                sandbox._resumed = asyncio.Event()
                stack.callback(sandbox._resume)
                await sandbox._channel.call("pause")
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
            self._channel.end(SessionClosed("The session is closed."))
            self._closing = asyncio.create_task(self._end_supervisor())
        await asyncio.shield(self._closing)

    @property
    def _is_gone(self) -> bool:
        return self._closing is not None and self._closing.done()

    def _resume(self) -> None:
        resumed, self._resumed = self._resumed, None
        self._channel.tell("resume")
        if resumed:
            resumed.set()

    async def _outwait_pause(self) -> None:
        """What began during a pause would change the files that are being copied."""
        while self._resumed:
            await self._resumed.wait()

    async def _end_supervisor(self) -> None:
        try:
            await asyncio.gather(*(sidecar.close() for sidecar in self._sidecars))
            # Without namespaces, the supervisor must live to clear up.
            if self._isolated or not await wait_for_exit(self._pidfd, _CLOSE_SECONDS):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    signal.pidfd_send_signal(self._pidfd, signal.SIGKILL)
                await wait_for_exit(self._pidfd, _CLOSE_SECONDS)
        finally:
            wire.close_all([self._pidfd, *self._bequests.values()])
            self._bequests = {}
            await self.fence.take_down()
            self._forget(self)

    async def _open(self, name: str, *arguments: Any) -> list[int]:
        return descriptors(await self._channel.call(name, *arguments))

    async def _file_call(self, verb: str, name: str, path: str, *arguments: Any) -> Reply:
        await self._outwait_pause()
        try:
            return await self._channel.call(name, _text(path, "A path"), *arguments)
        except Refused as refusal:
            raise _file_error(f"{verb} {path!r}", refusal) from None

    async def _connect_port(self, port: int) -> socket.socket:
        if not 0 < port < 65536:
            raise InvalidArgument(f"A port is a number from 1 to 65535, not {port}.")
        for family, host in _LOOPBACKS:
            with contextlib.suppress(Refused, OSError), contextlib.ExitStack() as on_failure:
                (fd,) = await self._open("open_socket", int(family), port)
                stream = on_failure.enter_context(socket.socket(fileno=fd))
                stream.setblocking(False)
                await asyncio.get_running_loop().sock_connect(stream, (host, port))
                on_failure.pop_all()
                return stream
        raise NotFound(f"Nothing listens on port {port} in the session.")

    async def _connect_path(self, path: str) -> socket.socket:
        while True:
            try:
                (fd,) = await self._open("connect", path)
            except Refused as refusal:
                if refusal.errno != errno.EAGAIN:  # its backlog is full
                    raise NotFound(f"Nothing listens at {path!r}: {refusal}.") from None
                await asyncio.sleep(0.01)
            else:
                stream = socket.socket(fileno=fd)
                stream.setblocking(False)
                return stream

    def _record_exit(self, start: int, code: int) -> None:
        if process := self._running.pop(start, None):
            process.exit_code = code
            process.settled.set()

    def _wake_waiters(self) -> None:
        for process in self._running.values():
            process.settled.set()


class _Process:
    def __init__(self, channel: Channel, start: int) -> None:
        self._channel = channel
        self._start = start
        self._jobs = itertools.count(1)
        self.pid = 0
        self.exit_code: int | None = None
        self.settled = asyncio.Event()

    async def wait(self) -> int:
        await self.settled.wait()
        if self.exit_code is None:
            self._channel.check()
        assert self.exit_code is not None
        return self.exit_code

    async def signal(self, number: int) -> None:
        if not 0 <= number < signal.NSIG:
            raise InvalidArgument(f"There is no signal {number}.")
        await self._channel.call("signal_group", self._start, self.pid, int(number))

    async def kill(self) -> None:
        await self._channel.call("kill_start", self._start)

    async def start_job(self) -> Job:
        identity = self._start, self.pid, next(self._jobs)
        await self._channel.call("start_job", *identity)
        return _Job(self._channel, identity)


class _Job:
    def __init__(self, channel: Channel, identity: tuple[int, int, int]) -> None:
        self._channel = channel
        self._identity = identity

    async def kill(self) -> None:
        await self._channel.call("kill_job", *self._identity)


class _PendingFile:
    def __init__(self, sandbox: SessionSandbox, number: int, path: str, fd: int) -> None:
        self._sandbox = sandbox
        self._channel = sandbox.channel
        self._number = number
        self._path = path
        self._committed = False
        self.fd = fd

    async def commit(self) -> None:
        await self._sandbox._outwait_pause()
        try:
            await self._channel.call("commit_write", self._number)
        except Refused as refusal:
            raise _file_error(f"write {self._path!r}", refusal) from None
        self._committed = True

    async def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)
            if not self._committed:
                self._channel.tell("drop_write", self._number)


def check_variables(env: Mapping[str, str]) -> dict[str, str]:
    for name in env:
        if not name or "=" in _text(name, "A variable's name"):
            raise InvalidArgument(f"{name!r} cannot be the name of an environment variable.")
    return {_text(name, "A name"): _text(value, f"${name}") for name, value in env.items()}


def _text(value: str, what: str) -> str:
    """`value` as a plain `str` that the kernel will take."""
    try:
        encoded = os.fsencode(value)
    except (UnicodeError, TypeError):
        raise InvalidArgument(f"{what} must be valid text, not {value!r:.80}.") from None
    if b"\0" in encoded:
        raise InvalidArgument(f"{what} cannot hold a NUL character: {value!r:.80}.")
    return encoded.decode(errors="surrogateescape")


def _mode(mode: int | None) -> int | None:
    if mode is not None and not 0 <= mode <= 0o7777:
        raise InvalidArgument(f"A mode is a number from 0 to 0o7777, not {mode:#o}.")
    return mode


def _file_error(action: str, refusal: Refused) -> FileError:
    kind = FileNotFound if refusal.errno == errno.ENOENT else FileError
    return kind(f"Cannot {action}: {refusal}.{_HINTS.get(refusal.errno, '')}")
