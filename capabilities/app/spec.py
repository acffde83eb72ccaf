"""The line that an author writes: `App("python3 server.py", port=8000, files="web")`."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from capd.capabilities.app.client import AppClient
from capd.capabilities.app.recipe import Recipe
from capd.capabilities.shell import wire
from capd.core import errors
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.limits import require_positive
from capd.core.sandbox import SandboxNeeds
from capd.protos import app_pb2


class App(Capability):
    """A program that runs beside each session, on its localhost and out of the agent's reach.

    `command` is a string for bash or a list, and stays in the foreground. It starts in a private
    /workspace that holds the contents of `files`, a folder given relative to the environment file;
    with `shared`, in the agent's own. It is ready once `port` accepts a connection, `ready_path`
    there answers with a status below 400, and `ready_command` exits with 0: those that are given.
    With `on_demand`, it starts only in sessions where the controller calls it.
    """

    kind = "app"
    descriptor = app_pb2.DESCRIPTOR.services_by_name["App"]
    comes_first = True

    def __init__(
        self,
        command: wire.CommandLike,
        *,
        port: int | None = None,
        files: wire.PathLike | None = None,
        shared: bool = False,
        env: Mapping[str, str] | None = None,
        ready_path: str | None = None,
        ready_command: wire.CommandLike | None = None,
        ready_timeout: float = 30.0,
        on_demand: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        _check_readiness(port, ready_path, ready_command)
        require_positive("An App's ready_timeout", ready_timeout)
        if shared and files is not None:
            raise errors.InvalidArgument(
                "App(shared=True) works in the agent's /workspace, so it takes no files=. "
                "Give the folder to Shell(workspace=)."
            )
        variables = {"PYTHONUNBUFFERED": "1"} | ({"PORT": str(port)} if port else {})
        variables |= wire.checked_env(env)
        check = None if ready_command is None else wire.to_command(ready_command, None, variables)
        self.on_demand = bool(on_demand)
        self._files = None if files is None else wire.path_text(files)
        self._recipe = Recipe(
            name=self.name,
            command=wire.to_command(command, None, variables),
            port=port,
            ready_path=ready_path,
            ready_command=check,
            ready_timeout=ready_timeout,
            shared=shared,
            has_files=shared or files is not None,
        )

    def sandbox_needs(self, folder: Path) -> SandboxNeeds:
        return SandboxNeeds()

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        from capd.capabilities.app.program import Program
        from capd.capabilities.app.service import AppService
        from capd.capabilities.shell.commands import Launcher

        files = self._folder(host.folder)

        async def open_service(world: World) -> Service:
            sandbox = await world.sandbox()
            sidecar = await sandbox.sidecar(
                "shared" if self._recipe.shared else files, name=self.name
            )
            launcher = Launcher(sidecar, host.limits)
            return AppService(Program(self._recipe, launcher, world), launcher)

        yield open_service

    @classmethod
    def client(cls, link: Link) -> AppClient:
        return AppClient(link)

    def _folder(self, start: Path) -> Path | None:
        if self._files is None:
            return None
        folder = (start / os.path.expanduser(self._files)).resolve()
        if not folder.is_dir():
            raise errors.BadEnvironment(
                f"App(files={self._files!r}) needs a folder, and there is none at {folder}. "
                "A relative path starts at the environment file's folder."
            )
        return folder


def _check_readiness(port: object, path: object, command: object) -> None:
    if port is None and (command is None or path is not None):
        raise errors.InvalidArgument(
            "An App needs port=, where it listens, or else ready_command=, which exits with 0 "
            "once it is ready. ready_path= goes with port=."
        )
    if port is not None and (type(port) is not int or not 0 < port < 1 << 16):
        raise errors.InvalidArgument(f"An App's port is a number from 1 to 65535, not {port!r}.")
    if path is not None and not (isinstance(path, str) and re.fullmatch("/[!-~]*", path)):
        raise errors.InvalidArgument(
            f"An App's ready_path is the path of a URL, such as '/health', not {path!r:.80}."
        )
