"""capd's screenshots. Each is captured and encoded afresh, and kept in the trace."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from benchmarks.products.capd.launching import agent_at
from benchmarks.workloads.desktop import TERMINAL


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
    async with agent_at("desktop.py", "look") as s:
        await s.desktop.launch(TERMINAL)

        async def screenshot() -> bytes:
            return (await s.desktop.screenshot()).data

        yield screenshot
