"""Commands."""

import contextlib
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeAlias

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import Sampler


class Shell(Protocol):
    async def run(self, argv: Sequence[str]) -> tuple[int | None, str]:
        """The exit code and stdout."""


Opener: TypeAlias = Callable[[], AbstractAsyncContextManager[Shell]]


class Adapter(Protocol):
    def serve(self) -> AbstractAsyncContextManager[Shell]:
        """Starts a server in a new process, and connects to it."""


async def true(adapter: Adapter) -> Series:
    sampler = Sampler(seconds=3)
    async with adapter.serve() as shell:
        check((await shell.run(["false"]))[0] == 1, "`false` did not exit with 1.")
        for _ in sampler:
            with sampler.timed():
                result = await shell.run(["true"])
            check(result == (0, ""), f"`true` gave {result}.")
    return {AS_SHIPPED: sampler.samples}


async def output_of(shell: Shell, *argv: str) -> str:
    code, stdout = await shell.run(argv)
    check(code == 0, f"{argv} exited with {code}.")
    return stdout


async def echo(shell: Shell, number: int) -> None:
    said = await output_of(shell, "echo", str(number))
    check(said == f"{number}\n", f"`echo {number}` printed {said!r}.")


async def to_first_result(opener: Opener, seconds: float) -> list[float]:
    """Each opens as soon as the last has closed, so a pool gets no pause in which to refill."""
    sampler = Sampler(seconds)
    for number in sampler:
        async with contextlib.AsyncExitStack() as stack:
            with sampler.timed():
                await echo(await stack.enter_async_context(opener()), number)
    return sampler.samples
