"""A new session's first screenshot, which starts its sandbox, Xvnc and Openbox."""

import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager

from benchmarks.products.capd.launching import over_tcp
from benchmarks.workloads.desktop_start import Start


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Callable[[], AbstractAsyncContextManager[Start]]]:
    async with over_tcp("desktop.py") as daemon:

        @contextlib.asynccontextmanager
        async def fresh() -> AsyncIterator[Start]:
            async with daemon.session() as s:
                yield s.desktop.screenshot

        yield fresh
