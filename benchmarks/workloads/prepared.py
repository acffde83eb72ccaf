"""Sessions of a task whose `prepare` wrote 1 GB, and forks of them, beside empty sessions."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from benchmarks.results import AS_SHIPPED, EMPTY, Series, check
from benchmarks.workloads.shell import Opener, Shell, output_of, to_first_result

_CHANGE = "for n in {1..100}; do head -c 10000 /dev/urandom > $((n % 10))/$n; done"
_TURNS = 3  # the two kinds take turns, so that a drift in the machine's speed is shared


class Forkable(Shell, Protocol):
    def fork(self) -> AbstractAsyncContextManager[Shell]: ...


class Tasks(Protocol):
    def empty(self) -> AbstractAsyncContextManager[Shell]:
        """A new session, with a task started that prepares nothing."""

    def prepared(self) -> AbstractAsyncContextManager[Forkable]:
        """The same for a task that has prepared 1,000 files of 1 MB, in the folders 0 to 9."""


class Adapter(Protocol):
    def tasks(self) -> AbstractAsyncContextManager[Tasks]: ...


async def prepared_session(adapter: Adapter) -> Series:
    async with adapter.tasks() as tasks:
        async with tasks.prepared() as shell:
            await _require_size(shell, 1_000_000_000)
        return await _beside_empty(tasks.prepared, tasks)


async def fork(adapter: Adapter) -> Series:
    async with adapter.tasks() as tasks, tasks.prepared() as parent:
        await output_of(parent, "bash", "-c", _CHANGE)
        async with parent.fork() as child:
            await _require_size(child, 901_000_000)
        return await _beside_empty(parent.fork, tasks)


async def _require_size(shell: Shell, size: int) -> None:
    sizes = await output_of(shell, "find", ".", "-type", "f", "-printf", "%s ")
    check((total := sum(map(int, sizes.split()))) == size, f"The session holds {total} bytes.")


async def _beside_empty(opener: Opener, tasks: Tasks) -> Series:
    series: Series = {AS_SHIPPED: [], EMPTY: []}
    for _ in range(_TURNS):
        series[AS_SHIPPED] += await to_first_result(opener, seconds=0.7)
        series[EMPTY] += await to_first_result(tasks.empty, seconds=0.7)
    return series
