"""The end of a session's time. Nobody may act in it after that, and it can still be graded."""

import asyncio
from typing import TYPE_CHECKING

from capd.core import errors
from capd.core.role import Role
from capd.daemon.call import Call
from capd.daemon.world import close_quietly
from capd.protos.daemon_pb2 import SessionInfo

if TYPE_CHECKING:
    from capd.daemon.session import LiveSession

_JUDGING = (SessionInfo.STATE_GRADING, SessionInfo.STATE_GRADED)


class Lifetime:
    def __init__(self, session: "LiveSession") -> None:
        self._session = session
        self._seconds = session.facilities.limits.lifetime
        self._over = False
        self._halting: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        if session.has_agent:
            self._timer = asyncio.get_running_loop().call_later(self._seconds, self._run_out)

    def admit(self, call: Call) -> None:
        if self._over and self._acts(call):
            raise self._refusal()

    def require_time_left(self) -> None:
        """An agent that gets no time at all is not to be graded."""
        if self._over:
            raise self._refusal()

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._halting:
            await self._halting

    def _acts(self, call: Call) -> bool:
        """A controller may act for its agent, so only a grader's steps are let through."""
        if self._is_judged() or not call.route.in_session:
            return False
        return call.route.step or (call.role is Role.AGENT and not call.route.repeatable)

    def _is_judged(self) -> bool:
        return self._session.play is not None and self._session.play.state in _JUDGING

    def _refusal(self) -> errors.OutOfTime:
        return errors.OutOfTime(
            f"The session has used all {self._seconds:g} s of its time, Limits(lifetime=). "
            "It can still be graded."
        )

    def _run_out(self) -> None:
        self._over = True
        if not self._is_judged():
            self._session.notices.tell("lifetime", self._refusal())
            what = f"the agent's work in session {self._session.id}"
            self._halting = asyncio.create_task(close_quietly(what, self._halt()))

    async def _halt(self) -> None:
        session, play = self._session, self._session.play
        if play and play.state == SessionInfo.STATE_STARTED:
            play.limit_reached = "lifetime"
            await session.stop_agent(self._refusal())
        await session.interrupt(self._acts, self._refusal())
        if session.play is None:
            await session.world.stop_agent(kill=True)
