"""hud's quickest sessions: served from the caller's process, which has imported hud already."""

import contextlib
from contextlib import AbstractAsyncContextManager

import hud
from hud.agents.base import Agent

from benchmarks.products.hud import environment
from benchmarks.products.hud.shell import TASK, HudShell, shell_on


class _OneCommand(Agent):
    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command

    async def __call__(self, run: hud.Run) -> None:
        ssh = await run.client.open("shell")
        await ssh.run(self._command, check=True)


class HudRuntime:
    def __init__(self) -> None:
        self._runtime = hud.LocalRuntime(lambda task: environment.build())

    def session(self) -> AbstractAsyncContextManager[HudShell]:
        return shell_on(self._runtime)

    async def evaluate(self, command: str, count: int, parallel: int) -> list[float | None]:
        job = await hud.Taskset("bench", [TASK]).run(
            _OneCommand(command), runtime=self._runtime, group=count, max_concurrent=parallel
        )
        return [None if run.trace.is_error else run.reward for run in job.runs]


def runtime() -> AbstractAsyncContextManager[HudRuntime]:
    return contextlib.nullcontext(HudRuntime())
