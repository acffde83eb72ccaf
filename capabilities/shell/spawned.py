"""A process that outlives the call that started it."""

import asyncio
import contextlib
import os
import termios
from collections.abc import AsyncGenerator
from signal import Signals
from typing import Self

from capd.capabilities.shell import wire
from capd.capabilities.shell.backlog import Backlog
from capd.capabilities.shell.commands import Launcher, kill
from capd.capabilities.shell.pipes import open_pipe
from capd.core import errors
from capd.core.role import Role
from capd.core.sandbox import Process
from capd.protos import shell_pb2 as pb


class Spawned:
    def __init__(
        self, process: Process, request: pb.SpawnRequest, stdin: int, backlog: Backlog
    ) -> None:
        self.process = process
        self.backlog = backlog
        self.exit_code: int | None = None
        self.command = wire.command_text(request.command)[:200]
        self._has_pty = request.HasField("pty")
        self._stdin: int | None = stdin
        self._writing = asyncio.Lock()
        self._writable = asyncio.Event()
        self._failure: errors.Error | None = None
        self._watcher = asyncio.create_task(self._watch())

    @classmethod
    async def start(
        cls, launcher: Launcher, request: pb.SpawnRequest, role: Role, patience: float = 2.0
    ) -> Self:
        has_pty = request.HasField("pty")
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def split(kept: int, given: int) -> tuple[int, int]:
                ours.callback(os.close, kept)
                theirs.callback(os.close, given)
                os.set_blocking(kept, False)
                return kept, given

            if has_pty:
                stdin, slave = split(*await launcher.sandbox.open_pty())
                _set_size(stdin, request.pty)
                request.command.env.setdefault("TERM", "xterm-256color")
                outputs, fds = [os.dup(stdin)], [slave] * 3
                ours.callback(os.close, outputs[0])
            else:
                pipes = [split(*reversed(os.pipe())), split(*open_pipe()), split(*open_pipe())]
                stdin, *outputs = (kept for kept, _ in pipes)
                fds = [given for _, given in pipes]
            process = await launcher.start(request.command, role, fds, tty=has_pty)
            ours.pop_all()
        backlog = Backlog(outputs, launcher.limits.output_bytes, launcher.drains, patience)
        return cls(process, request, stdin, backlog)

    async def output(self, offset: int, follow: bool) -> AsyncGenerator[pb.OutputChunk, None]:
        async with contextlib.aclosing(self.backlog.read(offset, follow)) as chunks:
            async for chunk in chunks:
                yield chunk
        self._raise_failure()

    async def wait(self, timeout: float) -> pb.RunResult:
        self.backlog.expect_no_reader()
        await asyncio.wait([self._watcher], timeout=timeout)
        self._raise_failure()
        if self.exit_code is None:
            raise errors.Timeout(
                f"{self.command!r} is still running after {timeout:g} s. Wait again, or kill it."
            )
        return self.backlog.result(self.exit_code)

    async def write(self, data: bytes, close: bool, timeout: float) -> None:
        rest = memoryview(data + b"\x04" if close and self._has_pty else data)
        try:
            async with asyncio.timeout(timeout), self._writing:
                while rest:
                    rest = rest[await self._write_some(rest) :]
                if close and not self._has_pty:
                    self._close_stdin()
        except TimeoutError:
            raise errors.Timeout(
                f"{self.command!r} is not reading its input: in {timeout:g} s it took "
                f"{max(0, len(data) - len(rest))} of {len(data)} bytes."
            ) from None

    async def signal(self, name: str) -> None:
        number = Signals.__members__.get("SIG" + name.upper().removeprefix("SIG"))
        if number is None:
            raise errors.InvalidArgument(f"{name!r:.80} is not a signal, as SIGTERM is.")
        await self.process.signal(int(number))

    def resize(self, size: pb.PtySize) -> None:
        if not self._has_pty:
            raise errors.WrongState(f"{self.command!r} has no pty. Spawn it with pty=True.")
        if self._stdin is not None:
            _set_size(self._stdin, size)

    async def kill(self) -> None:
        await kill(self.process)
        await asyncio.wait([self._watcher], timeout=5)

    def release(self) -> None:
        """Lets go of its descriptors, and kills nothing."""
        self._watcher.cancel()
        self._close_stdin()
        self.backlog.close()

    async def _watch(self) -> None:
        try:
            self.exit_code = await self.process.wait()
        except errors.Error as error:
            self._failure = error
        self._close_stdin()
        self.backlog.finish()

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    async def _write_some(self, data: memoryview) -> int:
        loop = asyncio.get_running_loop()
        while self._stdin is not None:
            try:
                return os.write(self._stdin, data)
            except BlockingIOError:
                self._writable.clear()
            except OSError:
                break
            loop.add_writer(self._stdin, self._writable.set)
            try:
                await self._writable.wait()
            finally:
                if self._stdin is not None:
                    loop.remove_writer(self._stdin)
        raise errors.WrongState(f"{self.command!r} has exited, or its stdin is closed.")

    def _close_stdin(self) -> None:
        if self._stdin is not None:
            asyncio.get_running_loop().remove_writer(self._stdin)
            os.close(self._stdin)
            self._stdin = None
            self._writable.set()


def _set_size(fd: int, size: pb.PtySize) -> None:
    checked = wire.to_pty_size((size.rows, size.columns))
    termios.tcsetwinsize(fd, (checked.rows, checked.columns))
