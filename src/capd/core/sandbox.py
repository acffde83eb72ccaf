"""What a capability may ask of a session's private world. `capd.daemon.sandbox` implements it.

Paths mean what they mean to a process in the sandbox, and relative ones start at /workspace. A
path that cannot be used raises `FileError` or `FileNotFound`. Once the sandbox has died, every
call raises `Crashed`; once it is closed, `SessionClosed`. The caller owns each descriptor that
it is given, and keeps each one that it passes.
"""

import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from capd.core.role import Role

WORKSPACE = "/workspace"


@dataclass(frozen=True, kw_only=True)
class SandboxNeeds:
    """What a capability wants in every sandbox."""

    workspace: Path | None = None
    """A host folder whose contents /workspace starts with."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables for every process."""


@dataclass(frozen=True)
class Entry:
    """A path's metadata."""

    name: str
    kind: Literal["file", "folder", "link", "other"]
    mode: int
    size: int
    modified: float
    link_target: str = ""


class Job(Protocol):
    """Processes that descend from one start, wherever they have detached to."""

    async def kill(self) -> None:
        """Kills them all, and returns when they are gone."""


class Process(Job, Protocol):
    """A started program. It leads a new process session, and `kill` ends its whole tree."""

    @property
    def pid(self) -> int:
        """Its id inside the sandbox."""

    async def wait(self) -> int:
        """Its exit code, or 128 plus the signal that killed it. Any number may wait."""

    async def signal(self, number: int) -> None:
        """Signals its process group, if it still has one."""

    async def start_job(self) -> Job:
        """Groups the children that it starts from now on, until the next `start_job`.

        Killing that job spares the process itself and its earlier children.
        """


class PendingFile(Protocol):
    """A file being written. Nobody sees it before `commit`, and `close` leaves no trace of it."""

    @property
    def fd(self) -> int: ...

    async def commit(self) -> None:
        """Puts it in place in one step."""

    async def close(self) -> None:
        """Closes `fd`. Always called, whether or not it was committed."""


class Sandbox(Protocol):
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
        """Starts a program, found on its PATH, with `fds` as its descriptors 0, 1, 2 and on.

        `env` adds to the sandbox's variables. With `tty`, descriptor 0 becomes its controlling
        terminal. Pipes among `fds` can be reopened by it, as /dev/stdout is. A program that
        cannot be run says why on descriptor 2 and exits with 127 or 126, as in a shell. The
        processes of `Role.AGENT` are killed when grading begins.
        """

    async def open_pty(self) -> tuple[int, int]:
        """A new terminal in the sandbox: its master and slave descriptors."""

    async def connect(self, address: int | str) -> socket.socket:
        """A non-blocking stream to a loopback port or a Unix socket's path. Raises `NotFound`
        when nothing listens there."""

    async def listen(self, name: str) -> socket.socket | None:
        """A socket that listens at an abstract name in the sandbox. None if the name is taken."""

    async def open_read(self, path: str) -> int:
        """Opens a regular file, and never waits, whatever is at the path."""

    async def open_write(self, path: str, *, mode: int | None = None) -> PendingFile:
        """Begins a file that will replace `path`, or what a link there points to.

        Parents are made. With no `mode`, an existing file keeps its own and a new one gets 0644.
        """

    async def stat(self, path: str, *, follow: bool = True) -> Entry: ...

    async def list_folder(self, path: str) -> list[Entry]:
        """A folder's entries, sorted by name. Links are not followed."""

    async def make_folder(self, path: str, *, mode: int | None = None) -> None:
        """Makes a folder and its parents if need be, and sets `mode` if one is given."""

    async def make_link(self, path: str, target: str) -> None:
        """Makes a symbolic link, in place of any file or link that is there."""

    async def sidecar(
        self, workspace: Path | Literal["shared"] | None = None, *, name: str | None = None
    ) -> "Sidecar":
        """Another sandbox on this one's network: its loopback ports and abstract sockets.

        It has a pristine system, and its own processes, /tmp, disk and limits. This one's
        processes cannot see or signal them, and grading spares them. Its /workspace is this
        one's (`"shared"`), starts with a host folder's contents, or is empty. In a shared one,
        a link that the agent made leads into the sidecar's own files. A checkpoint keeps the
        files of a sidecar that has a `name`, for the next one of that name.
        """


class Sidecar(Sandbox, Protocol):
    async def close(self) -> None:
        """Ends it before the session does. Returns when its processes are gone."""
