"""Daemons for the adapters."""

import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TypeAlias

import capd

ENVIRONMENTS = Path(__file__).with_name("environments")

Reach: TypeAlias = Callable[[str], AbstractAsyncContextManager[capd.Daemon]]


def as_launcher(file: str) -> AbstractAsyncContextManager[capd.Daemon]:
    """A daemon as the process that launched it reaches it: over a Unix socket."""
    return capd.launch(ENVIRONMENTS / file)


@contextlib.asynccontextmanager
async def over_tcp(file: str) -> AsyncIterator[capd.Daemon]:
    """A daemon as any other process reaches it: by its URL."""
    async with as_launcher(file) as own, capd.connect(own.url, token=own.token) as daemon:
        yield daemon


@contextlib.asynccontextmanager
async def agent_at(file: str, task: str, reach: Reach = over_tcp) -> AsyncIterator[capd.Session]:
    """An agent's session in a started task, so each call pays for its rights and its step."""
    async with reach(file) as daemon, daemon.session() as s:
        await s.start(task)
        yield s.as_agent()
