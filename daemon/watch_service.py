"""capd.v1.Watch. It is mounted outside sessions, so its calls are neither admitted nor traced."""

import asyncio
import logging
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

from capd.core import errors
from capd.core.limits import MIB
from capd.core.pane import Pane
from capd.core.role import Role
from capd.daemon.call import Call
from capd.daemon.session import LiveSession
from capd.daemon.sessions import Sessions
from capd.daemon.world import SessionWorld
from capd.protos import watch_pb2 as pb

_FRESH_SECONDS = 0.25
_PATIENCE_SECONDS = 1.0
_RECENT_BATCHES = 8
_FOLLOW_BYTES = 2 * MIB
_log = logging.getLogger("capd")


@dataclass
class _Sight:
    """The latest look at one capability, which all its watchers share."""

    panes: Sequence[Pane] = ()
    taken: float = 0.0
    looking: asyncio.Task[None] | None = None

    @property
    def is_due(self) -> bool:
        idle = self.looking is None or self.looking.done()
        return idle and time.monotonic() - self.taken > _FRESH_SECONDS

    async def take(self, world: SessionWorld, name: str) -> None:
        try:
            if world.has_started(name):  # or it has closed since
                self.panes = await (await world.service(name)).glance()
        except errors.Error:
            self.panes = ()  # the session's own next call meets the cause, and reports it
        except Exception:
            self.panes = ()
            _log.exception("A capability could not be watched.")
        finally:
            self.taken, self.looking = time.monotonic(), None


class WatchService:
    descriptor = pb.DESCRIPTOR.services_by_name["Watch"]

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._sights = weakref.WeakKeyDictionary[SessionWorld, dict[str, _Sight]]()

    async def glance(self, request: pb.GlanceRequest, call: Call) -> pb.GlanceResponse:
        session = self._session(request.session, call)
        world = session.world
        sights = self._sights.setdefault(world, {})
        started = list(filter(world.has_started, session.capabilities))
        for name in started:
            sight = sights.setdefault(name, _Sight())
            if sight.is_due and not session.branching.locked():  # a checkpoint pauses programs
                # The session's end cancels a look, and a watcher that leaves does not: a worker
                # whose request is cancelled dies.
                look = sight.take(world, name)
                sight.looking = session.run(Call(call.route, call.role, session), look)
        if looks := [sight.looking for sight in sights.values() if sight.looking]:
            await asyncio.wait(looks, timeout=_PATIENCE_SECONDS)
        masked = session.facilities.masked
        response = pb.GlanceResponse()
        for name in started:
            for pane in sights[name].panes:
                shown = response.panes.add(capability=name, title=masked(pane.title))
                if isinstance(pane.content, str):
                    shown.text = masked(pane.content)
                else:
                    shown.image.CopyFrom(pane.content._to_wire())
        return response

    async def follow(self, request: pb.FollowRequest, call: Call) -> pb.FollowResponse:
        trace = self._session(request.session, call).trace
        response, start = pb.FollowResponse(), request.place
        if not request.HasField("place"):
            start = pb.TracePlace(batch=max(0, trace.batches - _RECENT_BATCHES))
            response.skipped = start.batch > 0
        elif start.batch >= trace.batches:
            raise errors.InvalidArgument("The trace has no such place. Leave it unset.")
        for number in range(start.batch, trace.batches):
            events = (await trace.read(number)).events
            response.events.extend(events[start.event if number == start.batch else 0 :])
            response.next.CopyFrom(pb.TracePlace(batch=number, event=len(events)))
            if response.ByteSize() > _FOLLOW_BYTES:
                break
        return response

    def _session(self, id: str, call: Call) -> LiveSession:
        if call.role is not Role.CONTROLLER:
            raise errors.PermissionDenied(f"{call.route.name} needs the controller's token.")
        if not id:
            raise errors.InvalidArgument("Name the session to watch in the request.")
        session = self._sessions.require(id)
        if session.ended:
            raise errors.SessionClosed(str(session.ended))
        return session
