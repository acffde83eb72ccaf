"""Sandboxes made ahead of need: one for each of the bases that were asked for last."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from capd.core.errors import Error
from capd.daemon.sandbox.orders import Base
from capd.daemon.sandbox.session_sandbox import SessionSandbox

_MOST = 8

_Spare = asyncio.Task[SessionSandbox | None]


class Spares:
    def __init__(self, make: Callable[[Base], Awaitable[SessionSandbox]]) -> None:
        self._make = make
        self._spares: dict[Base, _Spare] = {}
        self._discarding: set[asyncio.Task[None]] = set()
        self._closed = False

    def add(self, base: Base, sandbox: SessionSandbox) -> None:
        self._spares[base] = asyncio.create_task(asyncio.sleep(0, sandbox))

    async def take(self, base: Base) -> SessionSandbox:
        spare = self._spares.pop(base, None)
        try:
            sandbox = None if spare is None else await spare
            if sandbox is not None and not sandbox.alive:
                await sandbox.close()
                sandbox = None
            return sandbox or await self._make(base)
        except asyncio.CancelledError:
            if spare is not None and spare.done() and not spare.cancelled():
                await _discard(spare)
            raise
        finally:
            self.keep(base)

    def discard(self, kept: int = 0) -> None:
        """It does not wait, since the making of a spare may be what calls it."""
        while len(self._spares) > kept:
            task = asyncio.create_task(_discard(self._spares.pop(next(iter(self._spares)))))
            self._discarding.add(task)
            task.add_done_callback(self._discarding.discard)

    async def close(self) -> None:
        self._closed = True
        self.discard()
        await asyncio.gather(*self._discarding)

    def keep(self, base: Base) -> None:
        async def make() -> SessionSandbox | None:
            with contextlib.suppress(Error):  # `take` tries again, and reports it
                return await self._make(base)
            return None

        if base not in self._spares and not self._closed:
            self._spares[base] = asyncio.create_task(make())
        self.discard(kept=_MOST)


async def _discard(spare: _Spare) -> None:
    if sandbox := await spare:
        await sandbox.close()
