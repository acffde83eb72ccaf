"""One bash process behind a terminal. `bash_script` has what is said to it."""

import asyncio
import contextlib
import os
import re
import secrets
import signal
import socket
from collections.abc import Mapping
from typing import Self

from capd.capabilities.shell import bash_script
from capd.capabilities.shell.commands import BASH, Launcher, kill, result
from capd.capabilities.shell.finishing import to_the_end
from capd.capabilities.shell.pipes import Capture, Tap, open_pipe
from capd.capabilities.shell.regular_files import write_all
from capd.core import errors
from capd.core.role import Role
from capd.core.sandbox import Job, Process
from capd.protos import shell_pb2 as pb

_ARGV = (BASH, "--norc", "--noprofile", "--noediting", "-i")
_ANSWER_SECONDS = 10.0  # for a bash that is running nothing
_YIELD_SECONDS = 1.0  # for a bash that was told to stop


class Bash:
    def __init__(self, launcher: Launcher, role: Role) -> None:
        self._launcher = launcher
        self._role = role
        self._resources = contextlib.ExitStack()
        self._pipes: list[int] = []
        self._heard = b""
        self._token = ""
        self._news = asyncio.Event()
        self._given_up = False
        self._process: Process
        self._exit: asyncio.Task[int]

    @classmethod
    async def start(
        cls, launcher: Launcher, role: Role, env: Mapping[str, str], state: int
    ) -> Self | None:
        """A bash that has taken over `state`, or None if it does not answer."""
        bash = cls(launcher, role)
        with contextlib.ExitStack() as unless_ready:
            unless_ready.callback(bash.release)
            await bash._spawn(env, state)
            ready = False
            try:
                bash._ask(bash_script.START)
                await bash._answer(_ANSWER_SECONDS)
                ready = bash._status() is not None
            finally:
                if not ready:
                    await to_the_end(kill(bash._process))
            if not ready:
                return None
            unless_ready.pop_all()
        return bash

    @property
    def alive(self) -> bool:
        return not self._exit.done()

    async def run(self, script: bytes, stdin: bytes, timeout: float) -> pb.RunResult:
        await _refill(self._script, script)
        await _refill(self._stdin, stdin)
        job = await self._process.start_job()
        captures = [Capture(fd, self._launcher.limits.output_bytes) for fd in self._pipes]
        exit_code = None
        try:
            with contextlib.ExitStack() as held:
                for fd in self._pipes:  # or they would read as ended until bash has opened them
                    with contextlib.suppress(PermissionError):
                        held.callback(os.close, os.open(f"/proc/self/fd/{fd}", os.O_WRONLY))
                self._ask(bash_script.RUN, then=bash_script.SAVE)
                try:
                    exit_code = await self._answer(timeout)
                finally:
                    if exit_code is None:
                        await to_the_end(self._interrupt(job))
        finally:
            outcome = result(exit_code, *captures)
            if self.alive and not all(capture.ended for capture in captures):
                await to_the_end(self._renew_pipes())
        return outcome

    async def catch_up(self) -> None:
        """Returns when it has saved its state, which it does after it has answered."""
        self._ask(b"")
        await self._answer(_ANSWER_SECONDS)

    def give_up(self) -> None:
        """Ends the wait for the running command, as its timeout would."""
        self._given_up = True
        self._news.set()

    async def leave(self) -> None:
        """Ends bash as the end of its input does, which spares its background children."""
        self._socket.shutdown(socket.SHUT_WR)
        await asyncio.wait([self._exit], timeout=_YIELD_SECONDS)
        await self._kill_alone()

    def release(self) -> None:
        self._resources.close()
        self._set_pipes([])

    async def _spawn(self, env: Mapping[str, str], state: int) -> None:
        self._socket, theirs = socket.socketpair()
        self._resources.enter_context(self._socket)
        with contextlib.ExitStack() as given:
            given.enter_context(theirs)
            self._socket.setblocking(False)
            self._resources.callback(Tap(self._socket.fileno(), self._hear).stop)
            self._script, self._stdin = self._memory_file(), self._memory_file()
            writers = _open_pipes(self._pipes, given)
            null = self._launcher.null
            fds = [theirs.fileno(), null, null, *writers, self._script, self._stdin, state]
            sandbox = self._launcher.sandbox
            self._process = await sandbox.spawn(_ARGV, role=self._role, fds=fds, env=env)
        self._exit = asyncio.create_task(self._process.wait())
        self._exit.add_done_callback(self._on_exit)
        self._resources.callback(self._exit.cancel)

    def _memory_file(self) -> int:
        fd = os.memfd_create("terminal")
        self._resources.callback(os.close, fd)
        return fd

    def _on_exit(self, exit: asyncio.Task[int]) -> None:
        if not exit.cancelled():
            exit.exception()  # a dead sandbox is reported by the next call
        self._news.set()

    def _ask(self, lines: bytes, then: bytes = b"") -> None:
        self._token = secrets.token_hex(4)
        with contextlib.suppress(OSError):  # bash has gone or is stuck, and will not answer
            self._socket.send(lines + bash_script.reply(self._token) + then)

    def _hear(self, data: bytes) -> None:
        self._heard = (self._heard + data)[-256:]
        self._news.set()

    def _status(self) -> int | None:
        found = re.search(rb"(\w{8}) (\d{1,3})\n\Z", self._heard)
        return int(found[2]) if found and found[1] == self._token.encode() else None

    async def _answer(self, timeout: float) -> int | None:
        """The status of what was asked, or of bash itself if it ends. None if neither comes."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._status() is None and self.alive and not self._given_up:
                    self._news.clear()
                    await self._news.wait()
        self._given_up = False
        status = self._status()
        return self._exit.result() if status is None and not self.alive else status

    async def _interrupt(self, job: Job) -> None:
        with contextlib.suppress(errors.Crashed, errors.SessionClosed):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_YIELD_SECONDS):
                    while True:
                        # The signal goes first, or bash would go on when its child is killed.
                        await self._process.signal(signal.SIGURG)
                        await job.kill()
                        if await self._answer(0.05) is not None:
                            break
            if self._status() is None:
                await self._kill_alone()
            await job.kill()

    async def _kill_alone(self) -> None:
        """Kills bash, and if possible spares the children that share its process group."""
        if self.alive:
            argv = [BASH, "-c", f"kill -KILL {self._process.pid}"]
            with contextlib.suppress(errors.Error):
                fds = [self._launcher.null] * 3
                await self._launcher.sandbox.spawn(argv, role=self._role, fds=fds, cwd="/")
                await asyncio.wait([self._exit], timeout=_YIELD_SECONDS)
        if self.alive:
            await kill(self._process)
            await asyncio.wait([self._exit], timeout=_YIELD_SECONDS)

    async def _renew_pipes(self) -> None:
        """Leaves the old pipes to background children, so that later output stays exact.

        Bash cannot be sent a descriptor, but it can open those of a process that stands by. If
        none can start, the old pipes stay in use.
        """
        readers: list[int] = []
        ours, theirs = socket.socketpair()
        with contextlib.suppress(errors.Error, OSError), contextlib.ExitStack() as stack:
            stack.enter_context(ours).setblocking(False)
            with theirs:
                fds = [theirs.fileno()] * 2 + [self._launcher.null, *_open_pipes(readers, stack)]
                argv = [BASH, "--norc", "-c", "echo; read"]
                sandbox = self._launcher.sandbox
                holder = await sandbox.spawn(argv, role=self._role, fds=fds, cwd="/")
            async with asyncio.timeout(_ANSWER_SECONDS):
                await asyncio.get_running_loop().sock_recv(ours, 1)
            self._ask(bash_script.take_pipes(holder.pid))
            status = await self._answer(_ANSWER_SECONDS)
            if status == 0:
                self._set_pipes(readers)
                readers = []
            elif status is None:
                await self._kill_alone()
        for fd in readers:
            os.close(fd)

    def _set_pipes(self, readers: list[int]) -> None:
        for fd in self._pipes:
            self._launcher.drains.adopt(Tap(fd, lambda data: None))
        self._pipes = readers


def _open_pipes(readers: list[int], closing: contextlib.ExitStack) -> list[int]:
    """Adds the read ends of two pipes to `readers`, and gives their write ends."""
    writers = []
    for _ in ("stdout", "stderr"):
        reader, writer = open_pipe()
        closing.callback(os.close, writer)
        readers.append(reader)
        writers.append(writer)
    return writers


async def _refill(fd: int, data: bytes) -> None:
    os.ftruncate(fd, 0)
    os.lseek(fd, 0, os.SEEK_SET)
    await write_all(fd, data)
