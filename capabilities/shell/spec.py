"""The line that an author writes: `Shell()`."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from capd.capabilities.shell import wire
from capd.capabilities.shell.client import ShellClient
from capd.core import errors
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.limits import MAX_MESSAGE_BYTES, MIB
from capd.core.sandbox import SandboxNeeds
from capd.protos import shell_pb2

# Nobody is at a keyboard, so no pager, editor or prompt may wait for one.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",  # or a timeout would lose what Python had printed
}
_MOST_OUTPUT = MAX_MESSAGE_BYTES // 2 - MIB  # stdout and stderr share one message


class Shell(Capability):
    """A shell and files.

    /workspace starts with the contents of `workspace`, a folder given relative to the environment
    file. `env` holds variables for every process in a session.
    """

    kind = "shell"
    descriptor = shell_pb2.DESCRIPTOR.services_by_name["Shell"]
    harnesses = ("shell",)

    def __init__(
        self,
        workspace: str | os.PathLike[str] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._workspace = None if workspace is None else wire.path_text(workspace)
        self._env = wire.checked_env(env)

    def sandbox_needs(self, folder: Path) -> SandboxNeeds:
        workspace = None
        if self._workspace is not None:
            workspace = (folder / os.path.expanduser(self._workspace)).resolve()
            if not workspace.is_dir():
                raise errors.BadEnvironment(
                    f"Shell(workspace={self._workspace!r}) needs a folder, and there is none at "
                    f"{workspace}. A relative path starts at the environment file's folder."
                )
        return SandboxNeeds(workspace=workspace, env=_UNATTENDED | self._env)

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        from capd.capabilities.shell.commands import BASH, Launcher
        from capd.capabilities.shell.service import ShellService

        if not os.access(BASH, os.X_OK):
            raise errors.Unsupported(f"Shell() needs {BASH}. Install it: apt-get install bash")
        if host.limits.output_bytes > _MOST_OUTPUT:
            raise errors.BadEnvironment(
                f"Limits(output_bytes=) can be at most {_MOST_OUTPUT}. Send larger output to a "
                "file, or stream it with shell.spawn."
            )

        async def open_service(world: World) -> Service:
            return ShellService(Launcher(await world.sandbox(), host.limits))

        yield open_service

    @classmethod
    def client(cls, link: Link) -> ShellClient:
        return ShellClient(link)
