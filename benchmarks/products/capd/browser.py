"""capd's browser."""

import contextlib
from collections.abc import AsyncIterator

from benchmarks.products.capd.launching import agent_at
from benchmarks.workloads.browser import Page


@contextlib.asynccontextmanager
async def show(url: str) -> AsyncIterator[Page]:
    async with agent_at("browser.py", "browse") as s:

        async def png() -> bytes:
            return (await s.browser.screenshot(settle=False)).data

        await s.browser.goto(url)
        yield Page(s.browser.evaluate, png)
