"""Sessions for work that nobody asked to move a physical arm."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from capd.client.daemon import Daemon
from capd.client.records import Manifest
from capd.client.session import Session
from capd.core import errors

_FULL_SECONDS = 120.0


def physical_in(manifest: Manifest, task: str) -> list[str]:
    """The physical capabilities that a task grants."""
    granted = manifest.tasks[task].capabilities
    return [name for name in granted if manifest.capabilities[name].physical]


@contextlib.asynccontextmanager
async def spare_session(daemon: Daemon, seed: int, physical: bool) -> AsyncIterator[Session]:
    """Unless `physical`, it has no physical arm. It waits a while for a daemon that is full."""
    deadline = time.monotonic() + _FULL_SECONDS
    while True:
        try:
            session = await daemon.session(seed, physical=physical)
            break
        except errors.DaemonFull:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)
    try:
        if not physical and any(info.physical for info in session.capabilities.values()):
            raise errors.Unsupported(
                "This daemon cannot keep a session away from its physical arm. Upgrade its capd."
            )
        yield session
    finally:
        await session.close()
