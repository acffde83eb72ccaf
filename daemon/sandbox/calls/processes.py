"""Starting a sandbox's programs, waiting for them and killing them."""

import asyncio
import itertools
import os
import signal
import stat
from collections.abc import Mapping, Sequence

from capd.core.errors import InvalidArgument, LimitExceeded
from capd.core.role import Role
from capd.core.sandbox import WORKSPACE, Job, Process
from capd.daemon.sandbox.calls.checks import checked_text, checked_variables, file_error
from capd.daemon.sandbox.calls.supervised import Supervised
from capd.daemon.sandbox.channel import Channel, Refused
from capd.daemon.sandbox.fence import Fence


class ProcessCalls(Supervised):
    def __init__(self, channel: Channel, env: Mapping[str, str], fence: Fence) -> None:
        super().__init__(channel)
        self.fence = fence
        self._env = env
        self._running: dict[int, _Process] = {}
        channel.on_exit = self._record_exit
        channel.on_end = self._wake_waiters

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
        words = [checked_text(word, "A command") for word in argv]
        if not words or not words[0]:
            raise InvalidArgument("The command is empty. Name a program to run.")
        variables = {**self._env, **self.fence.variables, **checked_variables(env or {})}
        folder = checked_text(cwd or WORKSPACE, "A path")
        for fd in fds:
            if stat.S_ISFIFO(os.fstat(fd).st_mode):  # the session's user is not the pipe's owner
                os.fchmod(fd, 0o666)
        await self._outwait_pause()
        start = next(self._numbers)
        process = self._running[start] = _Process(self.channel, start)
        request = start, words, variables, folder, role == Role.AGENT, tty
        try:
            (process.pid, code), _ = await self.channel.call("spawn", *request, fds=fds)
        except Refused as refusal:
            del self._running[start]
            raise file_error(f"start in {folder!r}", refusal) from None
        except BaseException:
            self._running.pop(start, None)
            self.channel.tell("kill_start", start)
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

    async def kill_agent(self) -> None:
        """Kills all that descends from a `Role.AGENT` spawn, and returns when it is gone."""
        await self.channel.call("kill_agent")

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
