"""capd's prepared tasks and forks."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator

import capd
from benchmarks.products.capd.launching import over_tcp
from benchmarks.products.capd.shell import CapdShell


class ForkableShell(CapdShell):
    @contextlib.asynccontextmanager
    async def fork(self) -> AsyncIterator[CapdShell]:
        async with self._session.fork() as child:
            yield CapdShell(child)


class CapdTasks:
    def __init__(self, daemon: capd.Daemon) -> None:
        self._daemon = daemon

    def empty(self) -> contextlib.AbstractAsyncContextManager[CapdShell]:
        return self._started("empty")

    def prepared(self) -> contextlib.AbstractAsyncContextManager[ForkableShell]:
        return self._started("large")

    @contextlib.asynccontextmanager
    async def _started(self, task: str) -> AsyncIterator[ForkableShell]:
        async with self._daemon.session() as s:
            await s.start(task)
            yield ForkableShell(s)


@contextlib.asynccontextmanager
async def tasks() -> AsyncIterator[CapdTasks]:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CAPD_CACHE"] = cache
        async with over_tcp("prepared.py") as daemon:
            yield CapdTasks(daemon)
