"""Isolated sessions."""

import asyncio
import contextlib
import gc
import time
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from benchmarks import memory
from benchmarks.results import AS_SHIPPED, Series
from benchmarks.workloads.sampling import amount
from benchmarks.workloads.shell import Opener, output_of, to_first_result

_IDLE_SESSIONS = 50
_IDLE_OPENING_SECONDS = 4


class Adapter(Protocol):
    def sessions(self) -> AbstractAsyncContextManager[Opener]:
        """Gives a way to open a new isolated session."""


async def new_session(adapter: Adapter) -> Series:
    async with adapter.sessions() as opener:
        return {AS_SHIPPED: await to_first_result(opener, seconds=4)}


async def idle_session(adapter: Adapter) -> Series:
    """What each further live session adds, in every process, the client's included."""
    async with adapter.sessions() as opener, contextlib.AsyncExitStack() as stack:
        await add_sessions(stack, opener, 1)
        before = await settled_memory()
        count, deadline = 0, time.monotonic() + _IDLE_OPENING_SECONDS
        while count < amount(_IDLE_SESSIONS) and time.monotonic() < deadline:
            await add_sessions(stack, opener, 1)
            count += 1
        return {AS_SHIPPED: [(await settled_memory() - before) / count]}


async def add_sessions(stack: contextlib.AsyncExitStack, opener: Opener, count: int) -> None:
    for _ in range(count):
        shell = await stack.enter_async_context(opener())
        await output_of(shell, "mkdir", "mine")  # fails in a folder that another session has used


async def settled_memory() -> int:
    gc.collect()
    await asyncio.sleep(1)
    return memory.proportional(with_this_process=True)
