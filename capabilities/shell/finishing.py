"""Work that has to finish even when its caller is cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Args = TypeVarTuple("Args")


async def to_the_end(work: Awaitable[T]) -> T:
    """Awaits `work`, and puts off a cancellation until it is done."""
    future = asyncio.ensure_future(work)
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        future.exception()  # nobody is left to hear of it
        raise cancelled
    return future.result()


async def off_loop(function: Callable[[*Args], T], *args: *Args) -> T:
    """Calls `function` in a thread. Afterwards it is safe to close the descriptors that it used."""
    return await to_the_end(asyncio.get_running_loop().run_in_executor(None, function, *args))
