"""The queue for a server's places. A stock server has one."""

import asyncio
import contextlib
import logging
import time

from capd.compat.openenv.protocol import Refusal
from capd.compat.openenv.remote import Line, Remote

_LONGEST_PAUSE = 0.5
_NOTICE_SECONDS = 5.0

log = logging.getLogger("capd.openenv")


class Places:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._head = asyncio.Lock()  # first come, first served, and only the first one knocks
        self._freed = asyncio.Event()
        self._held: set[Line] = set()
        self._moved = 0.0
        self._told = False

    async def take(self, timeout: float, patience: float, since: float) -> Line:
        """Gives up when no place has come free for `patience` seconds, counted from `since` on."""
        if not self._head.locked():
            with contextlib.suppress(Refusal):
                return await self._knock(timeout)
        async with self._head:
            pause = 0.005
            while True:
                self._freed.clear()
                with contextlib.suppress(Refusal):
                    return await self._knock(timeout)
                self.check_patience(patience, since)
                pause = min(2 * pause, _LONGEST_PAUSE)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._freed.wait(), pause)
                    pause = 0.005  # the server needs a moment to notice

    def check_patience(self, patience: float, since: float) -> None:
        waited = time.monotonic() - max(since, self._moved)
        if waited > patience:
            raise self._remote.fault(
                f"has been full for {patience:g} s. Close its other clients, give it more "
                "sessions (max_concurrent_envs), or raise the task's argument queue_timeout"
            )
        if waited > _NOTICE_SECONDS and not self._held and not self._told:
            self._told = True
            log.warning("Waiting: others hold every session of %s.", self._remote.url)

    async def give_back(self, line: Line, *, used: bool = True) -> None:
        try:
            await line.close()
        finally:
            self._held.discard(line)
            if used:
                self._moved = time.monotonic()
                self._freed.set()

    async def _knock(self, timeout: float) -> Line:
        self._held.add(line := await Line.open(self._remote, timeout))
        return line
