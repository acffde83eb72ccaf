"""The same eval on one local daemon and on one Ray node."""

from typing import Protocol

from benchmarks.results import AS_SHIPPED, Series
from benchmarks.targets import LOCAL


class Adapter(Protocol):
    async def rates(self, runtime: str) -> list[float]:
        """Episodes a second in several stretches of one run, once it has warmed up."""


async def ray_episodes(adapter: Adapter) -> Series:
    """They take turns, so that a drift in the machine's speed meets both."""
    series: Series = {AS_SHIPPED: [], LOCAL: []}
    for _ in range(2):
        series[LOCAL] += await adapter.rates("local")
        series[AS_SHIPPED] += await adapter.rates("ray")
    return series
