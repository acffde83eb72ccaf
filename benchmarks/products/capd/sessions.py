"""capd's sessions, on a daemon that is already running."""

import contextlib
import tempfile
from collections.abc import AsyncIterator

import capd
from benchmarks.products.capd.launching import ENVIRONMENTS, over_tcp
from benchmarks.products.capd.shell import CapdShell


class CapdRuntime:
    def __init__(self, daemon: capd.Daemon) -> None:
        self._daemon = daemon

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[CapdShell]:
        async with self._daemon.session() as s:
            yield CapdShell(s)

    async def evaluate(self, command: str, count: int, parallel: int) -> list[float | None]:
        async def agent(s: capd.Session, prompt: str) -> str:
            return (await s.shell.run(command)).stdout

        run = await capd.evals.run(
            self._daemon, agent, group=count, parallel=parallel, out=tempfile.mkdtemp()
        )
        return [episode.reward for episode in run.episodes]


@contextlib.asynccontextmanager
async def runtime() -> AsyncIterator[CapdRuntime]:
    async with over_tcp(ENVIRONMENTS / "shell.py") as daemon:
        yield CapdRuntime(daemon)
