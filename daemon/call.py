"""One call that the daemon is serving."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from capd.core import errors
from capd.core.role import Role
from capd.daemon.play import Play
from capd.daemon.routes import Route
from capd.daemon.workers.errands import run_errand

if TYPE_CHECKING:
    from capd.daemon.session import LiveSession

_ON_BEHALF = ("start", "solve", "grade", "call_tool")  # what is served by making other calls


@dataclass(slots=True, eq=False)
class Call:
    """The `Caller` that a service is given."""

    route: Route
    role: Role
    owner: "LiveSession | None"
    """The session that it addresses or, for a call to the daemon, that its token belongs to."""
    capability: str = ""
    request_id: str = ""
    in_tool: bool = False
    for_agent: bool = False
    """A controller's call that ends when the agent's do."""
    translated: bool = False
    """A tunnel whose bytes become other calls, which the trace holds in their place."""
    interruption: errors.Error | None = None
    """Why it was cancelled."""
    listeners: int = 1
    """The connections that wait for its result. It goes on without any, for a retry to find."""
    deserted_at: float = 0.0

    @property
    def session(self) -> "LiveSession":
        assert self.owner is not None
        return self.owner

    @property
    def disconnected_for(self) -> float:
        causes = [self] + [
            call
            for call in self.session.running_calls().values()
            if call.route.servicer and call.route.handler in _ON_BEHALF
        ]
        now = time.monotonic()
        return max(0.0 if call.listeners else now - call.deserted_at for call in causes)

    @property
    def silent_for(self) -> float:
        return time.monotonic() - self.session.last_used

    def take_steps(self, wanted: int) -> int:
        play = self._counting()
        return play.take_steps(wanted) if play else wanted

    def return_steps(self, unused: int) -> None:
        if play := self._counting():
            play.return_steps(unused)

    def may_use(self, tool: str) -> bool:
        play = self.session.play
        listed = play.definition.tools if play and self.role is Role.AGENT else None
        return listed is None or tool in listed or self.capability in listed

    async def run_in_worker(
        self,
        function: Callable[..., Awaitable[Any]],
        request: object,
        *,
        timeout: float,
        with_task: bool,
    ) -> Any:
        return await run_errand(self, function, request, timeout, with_task)

    def _counting(self) -> Play | None:
        return None if self.role is Role.CONTROLLER or self.in_tool else self.session.play

    def cancellation(self) -> errors.Error:
        return self.interruption or errors.Error("The caller gave the call up.")
