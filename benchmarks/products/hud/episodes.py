"""hud's `Taskset.run`, on its quickest sessions."""

import contextlib
from contextlib import AbstractAsyncContextManager

import hud
from hud.agents.base import Agent

from benchmarks.products.hud.sessions import RUNTIME
from benchmarks.products.hud.shell import TASK
from benchmarks.workloads.episodes import Evaluate


class _OneCommand(Agent):
    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command

    async def __call__(self, run: hud.Run) -> None:
        ssh = await run.client.open("shell")
        await ssh.run(self._command, check=True)


async def _evaluate(command: str, count: int, parallel: int) -> list[float | None]:
    job = await hud.Taskset("bench", [TASK]).run(
        _OneCommand(command), runtime=RUNTIME, group=count, max_concurrent=parallel
    )
    return [None if run.trace.is_error else run.reward for run in job.runs]


def evaluator() -> AbstractAsyncContextManager[Evaluate]:
    return contextlib.nullcontext(_evaluate)
