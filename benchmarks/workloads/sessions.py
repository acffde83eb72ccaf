"""Isolated sessions, and graded episodes in them."""

import asyncio
import contextlib
import gc
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from benchmarks import processes
from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import Sampler
from benchmarks.workloads.shell import Shell, echo, output_of

_BATCH_SECONDS = 1.5
_BATCHES = 3
_IDLE_SESSIONS = 50
_IDLE_OPENING_SECONDS = 6


class Runtime(Protocol):
    def session(self) -> AbstractAsyncContextManager[Shell]:
        """A new isolated session."""

    async def evaluate(self, command: str, count: int, parallel: int) -> Sequence[float | None]:
        """Plays episodes through the product's own eval runner, and gives their rewards.

        The agent runs `command`, and the grader gives 1 if there is a file called `done`.
        """


class Adapter(Protocol):
    def runtime(self) -> AbstractAsyncContextManager[Runtime]: ...


async def new_session(adapter: Adapter) -> Series:
    """Each opens as soon as the last has closed, so a pool gets no pause in which to refill."""
    sampler = Sampler(seconds=6)
    async with adapter.runtime() as runtime:
        for number in sampler:
            async with contextlib.AsyncExitStack() as stack:
                with sampler.timed():
                    await echo(await stack.enter_async_context(runtime.session()), number)
    return {AS_SHIPPED: sampler.samples}


async def episodes(adapter: Adapter, parallel: int = 1) -> Series:
    rates: list[float] = []
    count = parallel
    async with adapter.runtime() as runtime:
        # This warms up, and shows that the grader can tell the difference.
        idle = await runtime.evaluate("true", 1, 1)
        check(list(idle) == [0], f"An agent that did nothing scored {idle}.")
        while len(rates) < _BATCHES:
            started = time.perf_counter()
            rewards = await runtime.evaluate("touch done", count, parallel)
            took = time.perf_counter() - started
            check(list(rewards) == [1] * count, f"{count} solved episodes scored {rewards}.")
            if took >= _BATCH_SECONDS or rates:
                rates.append(count / took)
            else:
                count *= 2
    return {AS_SHIPPED: rates}


async def parallel_episodes(adapter: Adapter) -> Series:
    return await episodes(adapter, parallel=4)


async def idle_session(adapter: Adapter) -> Series:
    """What each further live session adds, in every process, the client's included."""
    async with adapter.runtime() as runtime, contextlib.AsyncExitStack() as stack:

        async def add_session() -> None:
            shell = await stack.enter_async_context(runtime.session())
            # It fails in a folder that an earlier session has used.
            await output_of(shell, "mkdir", "mine")

        await add_session()
        before = await _settled_memory()
        count, deadline = 0, time.monotonic() + _IDLE_OPENING_SECONDS
        while count < _IDLE_SESSIONS and time.monotonic() < deadline:
            await add_session()
            count += 1
        return {AS_SHIPPED: [(await _settled_memory() - before) / count]}


async def _settled_memory() -> int:
    gc.collect()
    await asyncio.sleep(1)
    return processes.memory(with_this_process=True)
