"""One call that the daemon is serving."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from capd.core import errors
from capd.core.role import Role
from capd.daemon.play import Play
from capd.daemon.routes import Route

if TYPE_CHECKING:
    from capd.daemon.session import LiveSession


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

    @property
    def session(self) -> "LiveSession":
        assert self.owner is not None
        return self.owner

    def take_steps(self, wanted: int) -> int:
        play = self._counting()
        return play.take_steps(wanted) if play else wanted

    def return_steps(self, unused: int) -> None:
        if play := self._counting():
            play.return_steps(unused)

    def _counting(self) -> Play | None:
        return None if self.role is Role.CONTROLLER or self.in_tool else self.session.play

    def cancellation(self) -> errors.Error:
        return self.interruption or errors.Error("The caller gave the call up.")
