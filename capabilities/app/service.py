"""The App service of one session."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from capd.capabilities.app.program import Program
from capd.capabilities.shell.commands import Launcher, checked, timeout_of
from capd.capabilities.shell.files_service import FileService
from capd.core import errors
from capd.core.capability import Caller
from capd.core.sandbox import Sandbox
from capd.core.saved import Saved
from capd.protos import app_pb2 as pb
from capd.protos import shell_pb2


class AppService(FileService):
    def __init__(self, program: Program, launcher: Launcher) -> None:
        super().__init__(cast(Sandbox, _WhenReady(launcher.sandbox, self.ready)), launcher.limits)
        self._program = program
        self._launcher = launcher

    async def ready(self) -> None:
        await self._program.settle()
        self._program.check(errors.Crashed)

    async def check_ready(self, request: pb.CheckReadyRequest, caller: Caller) -> pb.AppDone:
        await self._require_running()
        return pb.AppDone()

    async def restart(self, request: pb.RestartRequest, caller: Caller) -> pb.AppDone:
        await self._program.restart()
        self._program.check()
        return pb.AppDone()

    async def read_logs(self, request: pb.ReadLogsRequest, caller: Caller) -> pb.AppLogs:
        await self._program.settle()
        return pb.AppLogs(output=self._program.logs())

    async def run(self, request: shell_pb2.RunRequest, caller: Caller) -> shell_pb2.RunResult:
        if request.terminal:
            raise errors.InvalidArgument("An app has no terminals. Leave `terminal` unset.")
        command = shell_pb2.Command(env=self._program.recipe.command.env)
        command.MergeFrom(checked(request.command))
        timeout = timeout_of(request)
        # With the app gone, whatever answers on its port could be the agent's.
        await self._require_running()
        return await self._launcher.run(command, request.stdin, timeout, caller.role)

    async def save(self) -> Saved:
        await self._program.settle()
        return Saved(
            self._program.has_served,
            holds="its files, from which it starts again",
            lacks="its memory and its log",
        )

    async def load(self, state: bool) -> None:
        self._program.has_served = state  # so its files may be the agent's doing

    async def close(self) -> None:
        await self._program.close()
        self._launcher.drains.close()

    async def _require_running(self) -> None:
        await self._program.settle()
        self._program.check()


class _WhenReady:
    """A sandbox whose calls each wait for `ready` first."""

    def __init__(self, sandbox: Sandbox, ready: Callable[[], Awaitable[None]]) -> None:
        self._sandbox = sandbox
        self._ready = ready

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def call(*args: Any, **options: Any) -> Any:
            await self._ready()
            return await getattr(self._sandbox, name)(*args, **options)

        return call
