"""Graded episodes of a one-command task."""

import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import amount

_BATCH_MS = 1200
_BATCHES = 3


class Evaluate(Protocol):
    async def __call__(self, command: str, count: int, parallel: int) -> Sequence[float | None]:
        """Plays episodes through the product's own eval runner, and gives their rewards.

        The agent runs `command`, and the grader gives 1 if there is a file called `done`.
        """


class Adapter(Protocol):
    def evaluator(self) -> AbstractAsyncContextManager[Evaluate]: ...


async def episodes(adapter: Adapter, parallel: int = 1) -> Series:
    rates: list[float] = []
    count = parallel
    async with adapter.evaluator() as evaluate:
        # This warms up, and shows that the grader can tell the difference.
        idle = await evaluate("true", 1, 1)
        check(list(idle) == [0], f"An agent that did nothing scored {idle}.")
        while len(rates) < amount(_BATCHES):
            took = await seconds_for(evaluate, count, parallel)
            if 1000 * took >= amount(_BATCH_MS) or rates:
                rates.append(count / took)
            else:
                count *= 2
    return {AS_SHIPPED: rates}


async def parallel_episodes(adapter: Adapter) -> Series:
    return await episodes(adapter, parallel=4)


async def seconds_for(evaluate: Evaluate, count: int, parallel: int) -> float:
    started = time.perf_counter()
    rewards = await evaluate("touch done", count, parallel)
    took = time.perf_counter() - started
    check(list(rewards) == [1] * count, f"{count} solved episodes scored {rewards}.")
    return took
