"""hud's screenshots, over VNC through its tunnel."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import hud

from benchmarks.products.hud import desktop_environment as environment


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
    task = hud.Task(env=environment.NAME, id=environment.TASK)
    runtime = hud.SubprocessRuntime(environment.__file__)
    async with runtime(task) as address, hud.connect(address) as client:
        screen = await client.open("screen")
        await asyncio.sleep(1)  # for the terminal's window

        async def screenshot() -> bytes:
            return (await screen.screenshot_png())[0]

        yield screenshot
