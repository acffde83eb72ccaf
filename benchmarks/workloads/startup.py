"""A server's start, and what it holds while it waits."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from benchmarks import memory
from benchmarks.results import AFTER_USE, AS_SHIPPED, Series
from benchmarks.workloads.shell import Opener, Shell, echo, to_first_result

_SETTLING_SECONDS = 1


class Adapter(Protocol):
    def start(self) -> AbstractAsyncContextManager[Opener]:
        """Starts a server in a new process and connects to it, but opens no shell yet."""


def with_one_shell(
    serve: Opener,
) -> Callable[[], AbstractAsyncContextManager[Opener]]:
    """An adapter's `start`, for a server that has no sessions."""

    @contextlib.asynccontextmanager
    async def start() -> AsyncIterator[Opener]:
        async with serve() as shell:
            yield lambda: contextlib.nullcontext(shell)

    return start


async def cold_start(adapter: Adapter) -> Series:
    @contextlib.asynccontextmanager
    async def from_nothing() -> AsyncIterator[Shell]:
        async with adapter.start() as opener, opener() as shell:
            yield shell

    return {AS_SHIPPED: await to_first_result(from_nothing, seconds=3)}


async def idle_server(adapter: Adapter) -> Series:
    async with adapter.start() as opener:
        await asyncio.sleep(_SETTLING_SECONDS)
        fresh = memory.distinct_resident()
        async with opener() as shell:
            await echo(shell, 0)
        await asyncio.sleep(_SETTLING_SECONDS)
        return {AS_SHIPPED: [fresh], AFTER_USE: [memory.distinct_resident()]}
