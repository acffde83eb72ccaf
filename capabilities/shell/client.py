"""`session.shell`: commands and terminals."""

from collections.abc import Mapping

from capd.capabilities.shell import wire
from capd.capabilities.shell.files_client import Files
from capd.capabilities.shell.process_client import GRACE, Process, release
from capd.capabilities.shell.result import Result
from capd.core import errors
from capd.core.capability import Link
from capd.core.limits import MAX_MESSAGE_BYTES, MIB
from capd.core.opening import Opening
from capd.protos import shell_pb2 as pb

_MOST_INPUT = MAX_MESSAGE_BYTES - MIB


class Runner:
    def __init__(self, link: Link, terminal: str) -> None:
        self._link = link
        self._terminal = terminal

    async def run(
        self,
        cmd: wire.CommandLike,
        timeout: float = wire.DEFAULT_TIMEOUT,
        stdin: wire.Data | None = None,
        cwd: wire.PathLike | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Result:
        """Runs a string in bash, or a list as a program and its arguments.

        A failure is a result. So is a timeout, which kills everything that the command started.
        `cwd` and `env` hold for this command alone.
        """
        request = pb.RunRequest(
            command=wire.to_command(cmd, cwd, env),
            timeout=wire.checked_timeout(timeout),
            stdin=None if stdin is None else wire.to_bytes("stdin", stdin),
            terminal=self._terminal,
        )
        if request.ByteSize() > _MOST_INPUT:
            raise errors.LimitExceeded(
                f"A command and its stdin can hold {_MOST_INPUT // MIB} MiB. "
                "Put the data in a file with files.write, and read it from there."
            )
        # In a terminal, the command may wait as long again for its turn.
        deadline = timeout * (2 if self._terminal else 1) + GRACE
        result = await self._link.call("Run", request, pb.RunResult, timeout=deadline)
        return Result._from_wire(result)


class Terminal(Runner):
    """A bash that keeps its folder, variables and functions. Commands take turns in it."""

    @property
    def id(self) -> str:
        return self._terminal

    async def close(self) -> None:
        """Ends it. What it left running in the background lives on until the session ends."""
        await release(self._link, "CloseTerminal", self.id)


class ShellClient(Runner):
    """A session's shell. Commands start in /workspace."""

    def __init__(self, link: Link) -> None:
        super().__init__(link, terminal="")
        self.files = Files(link)

    def terminal(
        self,
        *,
        cwd: wire.PathLike | None = None,
        env: Mapping[str, str] | None = None,
        label: str = "",
    ) -> Opening[Terminal]:
        """Opens a bash that keeps its state from one `run` to the next.

        In a fork, or after a restore, `label` finds the terminal that had the same one.
        """

        async def open_terminal() -> Terminal:
            request = pb.OpenTerminalRequest(cwd=wire.to_cwd(cwd), env=wire.checked_env(env))
            request.label = wire.checked_text("A label", label)
            handle = await self._link.call("OpenTerminal", request, pb.ShellHandle)
            return Terminal(self._link, handle.id)

        return Opening(open_terminal())

    def spawn(
        self,
        cmd: wire.CommandLike,
        *,
        cwd: wire.PathLike | None = None,
        env: Mapping[str, str] | None = None,
        pty: bool | tuple[int, int] = False,
    ) -> Opening[Process]:
        """Starts a process that outlives the call. Leaving `async with` kills it.

        `pty` gives it a pseudo-terminal: True for 24 rows of 80 columns, or `(rows, columns)`.
        """

        async def start() -> Process:
            request = pb.SpawnRequest(
                command=wire.to_command(cmd, cwd, env),
                pty=None if pty is False else wire.to_pty_size((24, 80) if pty is True else pty),
            )
            return Process(self._link, await self._link.call("Spawn", request, pb.ProcessInfo))

        return Opening(start())

    async def attach(self, id: str) -> Process:
        """A process that was spawned earlier, by any client of this session."""
        handle = pb.ShellHandle(id=wire.checked_text("A process's id", id))
        return Process(self._link, await self._link.call("GetProcess", handle, pb.ProcessInfo))

    async def processes(self) -> list[Process]:
        """The spawned processes that have not been closed."""
        listed = await self._link.call("ListProcesses", pb.ListProcessesRequest(), pb.ProcessList)
        return [Process(self._link, info) for info in listed.processes]
