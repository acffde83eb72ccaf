"""From no desktop to one that can be used."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeAlias

from benchmarks.results import AS_SHIPPED, Series
from benchmarks.workloads.sampling import Sampler

Start: TypeAlias = Callable[[], Awaitable[object]]


class Adapter(Protocol):
    def serve(
        self,
    ) -> AbstractAsyncContextManager[Callable[[], AbstractAsyncContextManager[Start]]]:
        """Gives a way to open a place with no desktop yet, in which `Start` is what is timed."""


async def first_desktop(adapter: Adapter) -> Series:
    sampler = Sampler()
    async with adapter.serve() as fresh:
        for _ in sampler:
            async with fresh() as start:
                with sampler.timed():
                    await start()
    return {AS_SHIPPED: sampler.samples}
