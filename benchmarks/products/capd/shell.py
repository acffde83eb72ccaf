"""capd's shell and files."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import capd
from benchmarks.products.capd.launching import agent_at


class CapdShell:
    def __init__(self, session: capd.Session) -> None:
        self._session = session

    async def run(self, argv: Sequence[str]) -> tuple[int | None, str]:
        done = await self._session.shell.run(argv)
        return done.exit_code, done.stdout

    async def upload(self, local: Path, path: str) -> None:
        await self._session.files.upload(local, path)

    async def download(self, path: str, local: Path) -> None:
        await self._session.files.download(path, local)


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[CapdShell]:
    async with agent_at("shell.py", "make_file") as s:
        yield CapdShell(s)
