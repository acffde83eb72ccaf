"""SWE-ReX's server and its remote runtime. `execute` is quicker than its bash sessions."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from swerex.runtime.abstract import Command, ReadFileRequest, UploadRequest
from swerex.runtime.remote import RemoteRuntime

from benchmarks import processes
from benchmarks.results import check


class RexShell:
    def __init__(self, runtime: RemoteRuntime) -> None:
        self._runtime = runtime

    async def run(self, argv: Sequence[str]) -> tuple[int | None, str]:
        done = await self._runtime.execute(Command(command=list(argv)))
        return done.exit_code, done.stdout

    async def upload(self, local: Path, path: str) -> None:
        await self._runtime.upload(UploadRequest(source_path=str(local), target_path=path))

    async def read(self, path: str) -> str:
        return (await self._runtime.read_file(ReadFileRequest(path=path))).content


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[RexShell]:
    port, token = _free_port(), secrets.token_hex()
    flags = ["--host", "127.0.0.1", "--port", str(port), "--auth-token", token]
    async with processes.python("-m", "swerex.server", *flags) as server:
        # Its own wait polls four times a second, which would add to its cold start.
        while not _listening(port):
            check(server.returncode is None, "The server ended before it listened.")
            await asyncio.sleep(0.005)
        yield RexShell(RemoteRuntime(host="http://127.0.0.1", port=port, auth_token=token))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
