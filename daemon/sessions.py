"""The daemon's sessions: who a token is, how many there may be, and when they end."""

import asyncio
import hmac
import logging
import time
from collections import OrderedDict

from capd.core import errors
from capd.core.role import Role
from capd.daemon.host import Facilities
from capd.daemon.session import LiveSession

_MAX_ROOMS = 8
_REMEMBERED_ENDS = 2048
_log = logging.getLogger("capd")


class Sessions:
    def __init__(self, facilities: Facilities, controller_token: str) -> None:
        self._facilities = facilities
        self._controller_token = controller_token.encode()
        self._by_id: dict[str, LiveSession] = {}
        self._by_token: dict[str, LiveSession] = {}
        self._expiries: dict[LiveSession, asyncio.TimerHandle] = {}
        self._closing: dict[LiveSession, asyncio.Task[None]] = {}
        self._ends: OrderedDict[str, str] = OrderedDict()  # why, by id and by agent token
        self.draining = False
        self.opened = self.expired = 0
        """How many sessions have opened so far, and how many of them outlived their lease."""

    def identify(self, token: str) -> tuple[Role, LiveSession | None]:
        if hmac.compare_digest(token.encode(errors="replace"), self._controller_token):
            return Role.CONTROLLER, None
        if token in self._by_token:
            return Role.AGENT, self._by_token[token]
        if not token:
            raise errors.Unauthenticated(
                'This call needs a token, in the metadata "authorization: Bearer TOKEN".'
            )
        if end := self._ends.get(f"token {token}"):
            raise errors.SessionClosed(end)
        raise errors.Unauthenticated(
            "The daemon does not know this token. Use the one that it was started with "
            "(CAPD_TOKEN), or the agent token of an open session."
        )

    def get(self, id: str) -> LiveSession | None:
        return self._by_id.get(id)

    def require(self, id: str) -> LiveSession:
        if not id:
            raise errors.InvalidArgument(
                'This call needs a session\'s id, in the metadata "capd-session".'
            )
        if id not in self._by_id:
            raise errors.SessionClosed(
                self._ends.get(f"id {id}", f"There is no session {id!r:.80} on this daemon.")
            )
        return self._by_id[id]

    def listed(self) -> list[LiveSession]:
        return [session for session in self._by_token.values() if not session.ended]

    def open(self, seed: int, lease: float) -> LiveSession:
        if self.draining:
            raise errors.Draining(
                "The daemon is shutting down, and opens no more sessions. Use another one."
            )
        limit = self._facilities.limits.sessions
        if len(self._by_token) >= limit:
            if (sandboxes := self._facilities.sandboxes) and sandboxes.one_at_a_time:
                raise errors.DaemonFull(
                    "The daemon is at its limit of 1 session, which is all that the isolation "
                    "level landlock allows. Close it, or allow namespaces: `capd doctor` says how."
                )
            raise errors.DaemonFull(
                f"The daemon is at its limit of {limit} session{'s' * (limit > 1)}. Close one, or "
                "raise the limit with --max-sessions or capd.Limits(sessions=)."
            )
        session = LiveSession(self._facilities, seed, lease)
        self._by_id[session.id] = self._by_token[session.agent_token] = session
        self._watch_lease(session)
        self.opened += 1
        _log.info("The session opened.", extra={"event": "opened", "session": session.id})
        return session

    def open_room(self, parent: LiveSession) -> LiveSession:
        if parent.parent:
            raise errors.WrongState("A clean room cannot have a clean room of its own.")
        if len(parent.rooms) >= _MAX_ROOMS:
            raise errors.LimitExceeded(f"A session has at most {_MAX_ROOMS} clean rooms at once.")
        room = LiveSession(self._facilities, parent.seed, parent.lease, parent)
        self._by_id[room.id] = room
        parent.rooms.add(room)
        return room

    def open_workshop(self) -> LiveSession:
        """A session for a task's `prepare`. It has no lease, and is not counted."""
        session = LiveSession(self._facilities, 0, self._facilities.limits.lease, preparing=True)
        self._by_id[session.id] = session
        return session

    def close(self, session: LiveSession, why: str) -> "asyncio.Future[None]":
        """Once begun, it goes on whatever happens to the caller. `why` ends "Session ID ..."."""
        if session.ended is None:
            session.ended = errors.SessionClosed(f"Session {session.id} {why}.")
            if session.has_agent:
                _log.info("The session %s.", why, extra={"event": "closed", "session": session.id})
            self._closing[session] = asyncio.create_task(self._close(session, session.ended, why))
        return asyncio.shield(self._closing.get(session) or asyncio.sleep(0))

    async def shut_down(self) -> None:
        self.draining = True
        why = "ended because the daemon was stopped"
        await asyncio.gather(*[self.close(session, why) for session in self._by_id.values()])
        if library := self._facilities.library:
            await library.close()

    async def _close(self, session: LiveSession, end: errors.SessionClosed, why: str) -> None:
        try:
            if expiry := self._expiries.pop(session, None):
                expiry.cancel()
            await asyncio.gather(*[self.close(room, why) for room in session.rooms])
            await session.close(end)
        finally:
            del self._closing[session], self._by_id[session.id]
            self._ends[f"id {session.id}"] = str(end)
            if session.parent:
                session.parent.rooms.discard(session)
            elif session.has_agent:
                del self._by_token[session.agent_token]
                self._ends[f"token {session.agent_token}"] = str(end)
            while len(self._ends) > _REMEMBERED_ENDS:
                self._ends.popitem(last=False)

    def _watch_lease(self, session: LiveSession) -> None:
        left = session.last_used + session.lease - time.monotonic()
        if left > 0:
            loop = asyncio.get_running_loop()
            self._expiries[session] = loop.call_later(left + 0.01, self._watch_lease, session)
        else:
            self.expired += 1
            self.close(session, f"ended because its lease of {session.lease:g} s ran out")
