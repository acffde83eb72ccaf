"""Starting a command in the sandbox, and running one to its end."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Sequence

from capd.capabilities.shell import wire
from capd.capabilities.shell.finishing import to_the_end
from capd.capabilities.shell.pipes import Capture, Drains, open_pipe
from capd.capabilities.shell.regular_files import write_all
from capd.core import errors
from capd.core.limits import Limits
from capd.core.role import Role
from capd.core.sandbox import Job, Process, Sandbox
from capd.protos import shell_pb2 as pb

BASH = "/bin/bash"
TIMED_OUT = 124  # as timeout(1) reports it

# Linux takes 128 KiB in one argument, so a longer script goes through descriptor 3.
_LONGEST_ARGUMENT = 100_000
_READ_SCRIPT = 'IFS= read -rd "" -u 3 BASH_EXECUTION_STRING; eval -- "$BASH_EXECUTION_STRING" 3<&-'


class Launcher:
    """Starts the commands of one session."""

    def __init__(self, sandbox: Sandbox, limits: Limits) -> None:
        self.sandbox = sandbox
        self.limits = limits
        self.null = _null()
        self.drains = Drains(most=2 * limits.processes)

    async def start(
        self, command: pb.Command, role: Role, fds: Sequence[int], *, tty: bool = False
    ) -> Process:
        with contextlib.ExitStack() as stack:
            argv, script = list(command.argv), command.script
            if not argv:
                if len(encoded := script.encode()) > _LONGEST_ARGUMENT:
                    fds, script = [*fds, await _in_memory(stack, encoded)], _READ_SCRIPT
                argv = [BASH, "-c", "--", script, "bash"]
            return await self.sandbox.spawn(
                argv,
                role=role,
                fds=fds,
                cwd=command.cwd or None,
                env=dict(command.env or ()),
                tty=tty,
            )

    async def run(
        self, command: pb.Command, stdin: bytes, timeout: float, role: Role
    ) -> pb.RunResult:
        with contextlib.ExitStack() as reading:
            with contextlib.ExitStack() as writing:
                fds, captures = [await _in_memory(writing, stdin) if stdin else self.null], []
                for _ in ("stdout", "stderr"):
                    reader, writer = open_pipe()
                    writing.callback(os.close, writer)
                    fds.append(writer)
                    captures.append(Capture(reader, self.limits.output_bytes))
                    reading.callback(self.drains.adopt, captures[-1])
                process = await self.start(command, role, fds)
            exit_code = None
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        exit_code = await process.wait()
            finally:
                if exit_code is None:
                    await to_the_end(kill(process))
            return result(exit_code, *captures)


def result(exit_code: int | None, stdout: Capture, stderr: Capture) -> pb.RunResult:
    """Ends both captures. No exit code means a timeout."""
    return pb.RunResult(
        exit_code=TIMED_OUT if exit_code is None else exit_code,
        timed_out=exit_code is None,
        stdout=stdout.finish(),
        stderr=stderr.finish(),
        truncated=stdout.truncated or stderr.truncated,
    )


async def kill(job: Job) -> None:
    with contextlib.suppress(errors.Crashed, errors.SessionClosed):  # it went with its sandbox
        await job.kill()


def checked(command: pb.Command) -> pb.Command:
    """Makes the client's checks again, for a client in another language."""
    if command.HasField("script") == bool(command.argv):
        raise errors.InvalidArgument("A command has either a script or an argv.")
    for text in (command.script, command.cwd, *command.argv):
        wire.checked_text("A command", text)
    wire.checked_env(command.env or None)
    return command


def timeout_of(request: pb.RunRequest | pb.WaitRequest | pb.WriteInputRequest) -> float:
    given = request.HasField("timeout")
    return wire.checked_timeout(request.timeout) if given else wire.DEFAULT_TIMEOUT


@functools.cache
def _null() -> int:
    return os.open(os.devnull, os.O_RDWR)


async def _in_memory(stack: contextlib.ExitStack, data: bytes) -> int:
    """A file that holds `data`. Unlike a pipe it needs no feeding, whether or not it is read."""
    fd = os.memfd_create("input")
    stack.callback(os.close, fd)
    await write_all(fd, data)
    os.lseek(fd, 0, os.SEEK_SET)
    return fd
