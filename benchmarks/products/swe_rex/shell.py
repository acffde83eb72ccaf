"""SWE-ReX's server and its remote runtime. `execute` is quicker than its bash sessions."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from swerex.runtime.abstract import Command, ReadFileRequest, UploadRequest
from swerex.runtime.remote import RemoteRuntime

from benchmarks import processes


class RexShell:
    def __init__(self, runtime: RemoteRuntime) -> None:
        self._runtime = runtime

    async def run(self, argv: Sequence[str]) -> tuple[int | None, str]:
        done = await self._runtime.execute(Command(command=list(argv)))
        return done.exit_code, done.stdout

    async def upload(self, local: Path, path: str) -> None:
        await self._runtime.upload(UploadRequest(source_path=str(local), target_path=path))

    async def download(self, path: str, local: Path) -> str:
        return (await self._runtime.read_file(ReadFileRequest(path=path))).content


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[RexShell]:
    token = secrets.token_hex()
    flags = "--host", "127.0.0.1", "--auth-token", token
    async with processes.server("swerex.server", *flags) as port:
        yield RexShell(RemoteRuntime(host="http://127.0.0.1", port=port, auth_token=token))
