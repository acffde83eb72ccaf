"""Daemons for the adapters."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import capd

ENVIRONMENTS = Path(__file__).with_name("environments")


@contextlib.asynccontextmanager
async def over_tcp(path: Path) -> AsyncIterator[capd.Daemon]:
    """A daemon as any other process reaches it, without the shortcut that its launcher has."""
    async with capd.launch(path) as own, capd.connect(own.url, token=own.token) as daemon:
        yield daemon


@contextlib.asynccontextmanager
async def agent_at(file: str, task: str, *, launcher: bool = False) -> AsyncIterator[capd.Session]:
    """An agent's session in a started task, so each call pays for its rights and its step."""
    reach = capd.launch if launcher else over_tcp
    async with reach(ENVIRONMENTS / file) as daemon, daemon.session() as s:
        await s.start(task)
        yield s.as_agent()
