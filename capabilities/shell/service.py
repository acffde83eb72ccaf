"""The Shell service of one session."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from capd.capabilities.shell import wire
from capd.capabilities.shell.attached import run_attached
from capd.capabilities.shell.commands import Launcher, checked, timeout_of
from capd.capabilities.shell.files_service import FileService
from capd.capabilities.shell.finishing import to_the_end
from capd.capabilities.shell.handles import Handles
from capd.capabilities.shell.onlooker import Onlooker
from capd.capabilities.shell.spawned import Spawned
from capd.capabilities.shell.terminal import SavedTerminal, Terminal
from capd.core.capability import Caller
from capd.core.pane import Pane
from capd.core.role import Role
from capd.core.saved import Saved
from capd.protos import shell_pb2 as pb


class ShellService(FileService):
    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher.sandbox, launcher.limits)
        self._launcher = launcher
        self._terminals = Handles[Terminal]("terminal")
        self._processes = Handles[Spawned]("process")
        self._spawning = asyncio.Lock()
        self._unclaimed: set[str] = set()  # terminals that have come back from a checkpoint
        self._onlooker = Onlooker()

    async def run(self, request: pb.RunRequest, caller: Caller) -> pb.RunResult:
        command, timeout = checked(request.command), timeout_of(request)
        with self._onlooker.running(command):
            if request.terminal:
                if request.terminal not in self._terminals.visible(caller.role):
                    caller.return_steps(1)  # a restore can take a terminal from under its holder
                terminal = self._terminals.get(request.terminal, caller.role)
                return await terminal.run(command, request.stdin, timeout)
            return await self._launcher.run(command, request.stdin, timeout, caller.role)

    async def glance(self) -> list[Pane]:
        return self._onlooker.panes(self._processes.visible(Role.CONTROLLER))

    def exec(
        self, inputs: AsyncIterator[pb.ExecInput], caller: Caller
    ) -> AsyncIterator[pb.ExecOutput]:
        return run_attached(self._launcher, inputs, caller)

    async def open_terminal(
        self, request: pb.OpenTerminalRequest, caller: Caller
    ) -> pb.ShellHandle:
        for id, earlier in reversed(self._terminals.owned(caller.role).items()):
            if id in self._unclaimed and request.label and earlier.label == request.label:
                self._unclaimed.remove(id)
                return pb.ShellHandle(id=id)
        env = wire.checked_env(request.env)
        terminal = Terminal(self._launcher, caller.role, env, request.label)
        if request.cwd:
            await terminal.start_in(wire.path_text(request.cwd))
        self._terminals.require_room(caller.role)
        return pb.ShellHandle(id=self._terminals.add(terminal, caller.role))

    async def close_terminal(self, request: pb.ShellHandle, caller: Caller) -> pb.ShellDone:
        if terminal := self._terminals.pop(request.id, caller.role):
            await to_the_end(terminal.close())
        return pb.ShellDone()

    async def spawn(self, request: pb.SpawnRequest, caller: Caller) -> pb.ProcessInfo:
        checked(request.command)
        async with self._spawning:
            owned = self._processes.owned(caller.role)
            exited = [id for id, one in owned.items() if one.exit_code is not None]
            if exited and self._processes.is_full(caller.role):
                owned.pop(exited[0]).release()
            self._processes.require_room(caller.role)
            spawned = await Spawned.start(self._launcher, request, caller.role)
            return _info(self._processes.add(spawned, caller.role), spawned)

    async def get_process(self, request: pb.ShellHandle, caller: Caller) -> pb.ProcessInfo:
        return _info(request.id, self._processes.get(request.id, caller.role))

    async def list_processes(
        self, request: pb.ListProcessesRequest, caller: Caller
    ) -> pb.ProcessList:
        visible = self._processes.visible(caller.role)
        return pb.ProcessList(processes=[_info(id, one) for id, one in visible.items()])

    async def read_output(
        self, request: pb.ReadOutputRequest, caller: Caller
    ) -> AsyncIterator[pb.OutputChunk]:
        spawned = self._processes.get(request.id, caller.role)
        async with contextlib.aclosing(spawned.output(request.offset, request.follow)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def write_input(self, request: pb.WriteInputRequest, caller: Caller) -> pb.ShellDone:
        spawned = self._processes.get(request.id, caller.role)
        await spawned.write(request.data, request.close, timeout_of(request))
        return pb.ShellDone()

    async def signal_process(self, request: pb.SignalRequest, caller: Caller) -> pb.ShellDone:
        await self._processes.get(request.id, caller.role).signal(request.signal)
        return pb.ShellDone()

    async def resize_pty(self, request: pb.ResizeRequest, caller: Caller) -> pb.ShellDone:
        self._processes.get(request.id, caller.role).resize(request.size)
        return pb.ShellDone()

    async def wait_process(self, request: pb.WaitRequest, caller: Caller) -> pb.RunResult:
        return await self._processes.get(request.id, caller.role).wait(timeout_of(request))

    async def kill_process(self, request: pb.ShellHandle, caller: Caller) -> pb.ShellDone:
        await self._processes.get(request.id, caller.role).kill()
        return pb.ShellDone()

    async def close_process(self, request: pb.ShellHandle, caller: Caller) -> pb.ShellDone:
        if spawned := self._processes.pop(request.id, caller.role):
            try:
                await to_the_end(spawned.kill())
            finally:
                spawned.release()
        return pb.ShellDone()

    async def save(self) -> Saved:
        terminals = self._terminals.visible(Role.CONTROLLER)
        saved = {id: await terminal.save() for id, terminal in terminals.items()}
        processes = self._processes.visible(Role.CONTROLLER).values()
        running = [one.command for one in processes if one.exit_code is None]
        return Saved(
            saved,
            size=sum(len(one.state or b"") for one in saved.values()),
            holds="terminals, with their folder, variables and functions" if saved else "",
            lacks=f"spawned processes ({', '.join(running):.200})" if running else "",
        )

    async def load(self, state: dict[str, SavedTerminal]) -> None:
        for id, saved in state.items():
            self._terminals.owned(saved.role)[id] = await Terminal.resume(self._launcher, saved)
        self._unclaimed = set(state)

    async def close(self) -> None:
        for terminal in self._terminals.visible(Role.CONTROLLER).values():
            terminal.release()
        for spawned in self._processes.visible(Role.CONTROLLER).values():
            spawned.release()
        self._launcher.drains.close()


def _info(id: str, spawned: Spawned) -> pb.ProcessInfo:
    return pb.ProcessInfo(
        id=id, pid=spawned.process.pid, command=spawned.command, exit_code=spawned.exit_code
    )
