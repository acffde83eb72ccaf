"""`capd.evals.run`, on a daemon that is already running."""

import contextlib
import tempfile
from collections.abc import AsyncIterator

import capd
from benchmarks.products.capd.launching import over_tcp
from benchmarks.workloads.episodes import Evaluate


@contextlib.asynccontextmanager
async def evaluator() -> AsyncIterator[Evaluate]:
    async with over_tcp("shell.py") as daemon:

        async def evaluate(command: str, count: int, parallel: int) -> list[float | None]:
            async def agent(s: capd.Session, prompt: str) -> str:
                return (await s.shell.run(command)).stdout

            out = tempfile.mkdtemp()
            run = await capd.evals.run(daemon, agent, group=count, parallel=parallel, out=out)
            return [episode.reward for episode in run.episodes]

        yield evaluate
