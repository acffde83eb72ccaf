"""capd's sessions, on a daemon that is already running."""

import contextlib
from collections.abc import AsyncIterator

from benchmarks.products.capd.launching import over_tcp
from benchmarks.products.capd.shell import CapdShell
from benchmarks.workloads.shell import Opener


@contextlib.asynccontextmanager
async def sessions() -> AsyncIterator[Opener]:
    async with over_tcp("shell.py") as daemon:

        @contextlib.asynccontextmanager
        async def session() -> AsyncIterator[CapdShell]:
            async with daemon.session() as s:
                yield CapdShell(s)

        yield session
