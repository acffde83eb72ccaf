"""Daemons for the adapters."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import capd

ENVIRONMENTS = Path(__file__).with_name("environments")


@contextlib.asynccontextmanager
async def agent_at(file: str, task: str) -> AsyncIterator[capd.Session]:
    """An agent's session in a started task, so each call pays for its rights and its step."""
    async with capd.launch(ENVIRONMENTS / file) as daemon, daemon.session() as s:
        await s.start(task)
        yield s.as_agent()
