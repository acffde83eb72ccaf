"""The same eval on one local daemon and on one Ray node."""

from typing import Protocol

from benchmarks.results import AS_SHIPPED, LOCAL, Series


class Adapter(Protocol):
    async def rates(self, runtime: str) -> list[float]:
        """Episodes a second in several stretches of one run, once it has warmed up."""


async def ray_episodes(adapter: Adapter) -> Series:
    return {AS_SHIPPED: await adapter.rates("ray"), LOCAL: await adapter.rates("local")}
