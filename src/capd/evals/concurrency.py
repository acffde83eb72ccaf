"""Running coroutines side by side, so that none outlives a failure."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """As `asyncio.gather`, but the first failure stops the others."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await stop(tasks)


async def each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    waiting = iter(items)

    async def take_turns() -> None:
        for item in waiting:
            await work(item)

    await together(take_turns() for _ in range(at_once))


async def stop(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Cancels them, and returns when they have ended."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
