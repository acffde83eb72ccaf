"""The part of the Shell service that the shell's tools use, on any SSH host."""

import asyncio
import contextlib
import os
import secrets
import shlex
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from typing import Any, cast

from google.protobuf.message import Message

from capd.capabilities.shell import wire
from capd.core import errors
from capd.core.capability import CALL_TIMEOUT, Response
from capd.core.encoded import Encoded
from capd.core.limits import MIB
from capd.harnesses.ssh import remote_commands
from capd.harnesses.ssh.library import SSH_FAILED, asyncssh
from capd.protos import shell_pb2 as pb

_MOST_BYTES = 16 * MIB
_KINDS = {b"f": "FILE", b"d": "FOLDER", b"l": "LINK"}
_FIELDS = r"-printf '%y\0%m\0%s\0%T@\0%f\0'"
_ONLY_REGULAR = '[ -f "$1" ] || [ ! -e "$1" ] || { echo not a regular file >&2; exit 1; }; '


class SshLink:
    """A `Link`, so that one `ShellClient` and one set of tools serve sessions and hosts alike."""

    def __init__(
        self,
        ssh: asyncssh.SSHClientConnection,
        folder: str,
        explain: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`folder` stands for /workspace. `explain` raises the reason for a failure, if it can."""
        self._ssh = ssh
        self._folder = folder
        self._explain = explain

    async def call(
        self,
        method: str,
        request: Message,
        response: type[Response],
        *,
        timeout: float | None = CALL_TIMEOUT,
    ) -> Response:
        methods: dict[str, Callable[[Any], Awaitable[Message]]] = {
            "Run": self._run,
            "OpenTerminal": self._open_terminal,
            "CloseTerminal": self._close_terminal,
            "ReadFile": self._read_file,
            "WriteFile": self._write_file,
            "Stat": self._stat,
            "ListFolder": self._list_folder,
        }
        async with self._failures(timeout):
            return cast(Response, await methods[method](request))

    def download(
        self, method: str, request: Message, response: type[Response]
    ) -> AsyncGenerator[Response, None]:
        raise errors.Unsupported(f"{method} is not offered over SSH.")

    async def upload(
        self, method: str, requests: AsyncIterable[Message | Encoded], response: type[Response]
    ) -> Response:
        """A file that is too large for WriteFile."""
        pieces = [pb.TreePiece.FromString(one.SerializeToString()) async for one in requests]
        whole = b"".join(piece.data for piece in pieces)
        request = pb.WriteFileRequest(path=pieces[0].destination, data=whole)
        return await self.call("WriteFile", request, response)

    @contextlib.asynccontextmanager
    async def _failures(self, timeout: float | None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(timeout):
                yield
        except errors.FileError:
            raise
        except TimeoutError:
            raise errors.Unavailable(f"The SSH host did not answer in {timeout:g} s.") from None
        except (asyncssh.Error, OSError) as error:
            if self._explain:
                await self._explain()
            raise errors.Unavailable(f"The SSH connection failed: {error}") from None

    async def _run(self, request: pb.RunRequest) -> pb.RunResult:
        result, ended = await remote_commands.run(self._ssh, self._folder, request)
        if not ended and result.exit_code == SSH_FAILED:
            raise ConnectionError(_last_line(result.stderr))
        return result

    async def _open_terminal(self, request: pb.OpenTerminalRequest) -> pb.ShellHandle:
        return pb.ShellHandle(id=f"/tmp/.capd-terminal-{secrets.token_hex(12)}")

    async def _close_terminal(self, request: pb.ShellHandle) -> pb.ShellDone:
        await self._on_path("remove", 'rm -f -- "$1"', pb.Path(text=request.id))
        return pb.ShellDone()

    async def _read_file(self, request: pb.PathRequest) -> pb.FileContent:
        return pb.FileContent(
            data=await self._on_path("read", _ONLY_REGULAR + 'cat -- "$1"', request.path)
        )

    async def _write_file(self, request: pb.WriteFileRequest) -> pb.ShellDone:
        script = _ONLY_REGULAR + 'mkdir -p -- "${1%/*}/" && cat >"$1"'
        await self._on_path("write", script, request.path, request.data)
        return pb.ShellDone()

    async def _stat(self, request: pb.StatRequest) -> pb.FileEntry:
        script = f'stat -L -- "$1" >/dev/null && find -H "$1" -maxdepth 0 {_FIELDS}'
        return _entries(await self._on_path("look at", script, request.path))[0]

    async def _list_folder(self, request: pb.PathRequest) -> pb.FolderListing:
        script = f'find "$1"/ -mindepth 1 -maxdepth 1 {_FIELDS}'
        entries = _entries(await self._on_path("list", script, request.path))
        return pb.FolderListing(entries=sorted(entries, key=lambda one: wire.from_path(one.name)))

    async def _on_path(self, verb: str, script: str, path: pb.Path, stdin: bytes = b"") -> bytes:
        """Runs a script whose $1 is the path, and returns what it prints."""
        name = wire.checked_text("A path", wire.from_path(path))
        bounded = f'set -o pipefail; cd -- "$2" && {{ {script}; }} | head -c {_MOST_BYTES}'
        argv = ["env", "LC_ALL=C", "bash", "-c", bounded, "", wire.as_operand(name), self._folder]
        async with self._ssh.create_process(shlex.join(argv), encoding=None) as process:
            with contextlib.suppress(BrokenPipeError):  # it failed without reading
                process.stdin.write(stdin)
                process.stdin.write_eof()
            stdout, stderr = await process.communicate()
        if process.returncode in (None, SSH_FAILED):
            raise ConnectionError(_last_line(stderr))
        if len(stdout) >= _MOST_BYTES:
            raise errors.FileError(f"Cannot {verb} {name!r}: it is too large. Use bash.")
        if process.returncode:
            problem = _last_line(stderr).rpartition(": ")[2]
            kind = errors.FileNotFound if "No such file" in problem else errors.FileError
            raise kind(f"Cannot {verb} {name!r}: {problem}.")
        return bytes(stdout)


def _entries(listing: bytes) -> list[pb.FileEntry]:
    fields = iter(listing.split(b"\0"))
    return [
        pb.FileEntry(
            name=wire.to_path(os.fsdecode(name)),
            kind=_KINDS.get(kind, "OTHER"),
            mode=int(mode, 8),
            size=int(size),
            modified=float(modified),
        )
        for kind, mode, size, modified, name in zip(*[fields] * 5, strict=False)
    ]


def _last_line(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().rpartition("\n")[2][:500] or "it was closed"
