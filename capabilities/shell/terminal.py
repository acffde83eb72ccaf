"""A terminal: one bash after another, each taking over the state of the last."""

import asyncio
import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from capd.capabilities.shell import bash_script
from capd.capabilities.shell.bash import Bash
from capd.capabilities.shell.commands import BASH, Launcher
from capd.capabilities.shell.regular_files import write_all
from capd.core import errors
from capd.core.role import Role
from capd.protos import shell_pb2 as pb

_MOST_STATE_BYTES = 8 << 20
_STATE_END = b"o xtrace\n"  # the last line of `set +o`
_WRITING_SECONDS = 10


@dataclass(frozen=True)
class SavedTerminal:
    role: Role
    env: Mapping[str, str]
    label: str
    home: str | None
    state: bytes | None
    status: int


class Terminal:
    """Its bash starts with the first command."""

    def __init__(self, launcher: Launcher, role: Role, env: Mapping[str, str], label: str) -> None:
        self.label = label
        self._launcher = launcher
        self._role = role
        self._env = env
        self._home: str | None = None
        self._bash: Bash | None = None
        self._state: int | None = None  # a file in memory, which only bash reads and writes
        self._status = 0
        self._latest = self._answered = b""  # the marks that commands leave in the state
        self._turn = asyncio.Lock()
        self._closed = False

    @classmethod
    async def resume(cls, launcher: Launcher, saved: SavedTerminal) -> Self:
        terminal = cls(launcher, saved.role, saved.env, saved.label)
        terminal._home, terminal._status = saved.home, saved.status
        if saved.state is not None:
            terminal._state = os.memfd_create("state")
            await write_all(terminal._state, saved.state)
        return terminal

    async def save(self) -> SavedTerminal:
        """As it is or, while a command runs, as it was before that."""
        is_busy = self._turn.locked()
        async with contextlib.nullcontext() if is_busy else self._turn:
            if not is_busy and self._bash and self._bash.alive:
                await self._bash.catch_up()
            state = await self._read_state(_WRITING_SECONDS if is_busy else 0)
        return SavedTerminal(self._role, self._env, self.label, self._home, state, self._status)

    async def start_in(self, cwd: str) -> None:
        self._home = await self._folder(cwd)

    async def run(self, command: pb.Command, stdin: bytes, timeout: float) -> pb.RunResult:
        cwd = await self._folder(command.cwd) if command.cwd else ""
        try:
            async with asyncio.timeout(timeout):
                await self._turn.acquire()
        except TimeoutError:
            raise errors.Timeout(
                f"The terminal was busy with another command for {timeout:g} s, so this one did "
                "not run. Wait for that one, or open a second terminal."
            ) from None
        try:
            script = bash_script.command(command, cwd, bool(stdin), self._status)
            result = await self._run(script, stdin, timeout)
            self._status = result.exit_code
            return result
        finally:
            self._turn.release()

    async def close(self) -> None:
        self._closed = True
        if self._bash:
            self._bash.give_up()
        async with self._turn:
            try:
                if self._bash:
                    await self._bash.leave()
            finally:
                self.release()

    def release(self) -> None:
        """Lets go of its descriptors, and kills nothing."""
        self._drop_bash()
        if self._state is not None:
            os.close(self._state)
            self._state = None

    async def _run(self, script: bytes, stdin: bytes, timeout: float) -> pb.RunResult:
        self._require_open()
        restarted = self._bash is not None and not self._bash.alive
        if restarted:
            self._drop_bash()
        self._bash = bash = self._bash or await self._start()
        self._require_open()
        if bash is None:
            message = f"The terminal cannot start: {BASH} is missing or broken.\n"
            return pb.RunResult(exit_code=127, stderr=message.encode(), restarted=restarted)
        self._latest = b"%d" % time.monotonic_ns()
        try:
            result = await bash.run(b"__capd_mark=%b; %b" % (self._latest, script), stdin, timeout)
        finally:
            self._answered = self._latest
        self._require_open()
        result.restarted = restarted or not bash.alive
        if not bash.alive:
            self._drop_bash()
        return result

    async def _read_state(self, patience: float) -> bytes | None:
        """Bash writes it after a command's answer, so it may be old or half written."""
        deadline = time.monotonic() + patience
        while self._state is not None:
            state = os.pread(self._state, _MOST_STATE_BYTES, 0)
            is_due = self._bash and self._bash.alive and self._answered
            is_new = self._answered in state or self._latest in state
            if (
                not is_due
                or (is_new and state.endswith(_STATE_END))
                or time.monotonic() >= deadline
            ):
                return state
            await asyncio.sleep(0.005)
        return None

    async def _start(self) -> Bash | None:
        if self._state is not None:
            if bash := await Bash.start(self._launcher, self._role, self._env, self._state):
                return bash
            self.release()  # the state itself may be what keeps bash from starting
        self._state = os.memfd_create("state")
        os.write(self._state, bash_script.first_state(self._home))
        return await Bash.start(self._launcher, self._role, self._env, self._state)

    def _drop_bash(self) -> None:
        if self._bash:
            self._bash.release()
            self._bash, self._answered = None, b""

    def _require_open(self) -> None:
        if self._closed:
            raise errors.NotFound("The terminal was closed. Open another with shell.terminal().")

    async def _folder(self, path: str) -> str:
        if (await self._launcher.sandbox.stat(path)).kind != "folder":
            raise errors.FileError(f"{path!r} is not a folder, so nothing can start in it.")
        return path
