"""Bounds the streams that are open outside any session's calls, such as idle `Daemon.Calls`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from capd.core import errors
from capd.daemon.session import LiveSession

_MAX_HELD = 1200  # above a session's limit on calls, plus the lanes that a client keeps idle
_SWEEP_SECONDS = 10


class Hold:
    """One stream that an agent token opened."""

    def __init__(self, deadline: asyncio.Timeout | None = None) -> None:
        self.busy = False
        """It carries a call. That may be another session's, since each call has its own token."""
        self.expired = False
        self._deadline = deadline

    def expire(self) -> None:
        self.expired = True
        if self._deadline and not self.busy:
            self._deadline.reschedule(0)
            self._deadline = None


class Holds:
    def __init__(self) -> None:
        self._held: dict[LiveSession, set[Hold]] = {}
        self._sweep: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def hold(self, session: LiveSession | None) -> AsyncIterator[Hold]:
        """Counts a stream against an agent's session, and ends it soon after that session."""
        if session is None:
            yield Hold()
            return
        held = self._held.setdefault(session, set())
        if len(held) >= _MAX_HELD:
            raise errors.LimitExceeded(
                f"An agent token may keep {_MAX_HELD} streams open at once. Close some."
            )
        self._watch()
        try:
            async with asyncio.timeout(None) as deadline:
                held.add(hold := Hold(deadline))
                yield hold
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            held.discard(hold)
            if not held:
                del self._held[session]

    def _watch(self) -> None:
        if self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._expire)

    def _expire(self) -> None:
        self._sweep = None
        for session, held in self._held.items():
            for hold in held if session.ended else ():
                hold.expire()
            self._watch()
