"""A session's state at one moment."""

from dataclasses import dataclass, field

from capd.client.transport import ServiceLink
from capd.protos import daemon_pb2 as pb


@dataclass(frozen=True)
class Checkpoint:
    """It is kept in the daemon, and ends with the session that took it."""

    id: str
    size: int
    """The bytes that it counts against the session's disk."""
    holds: tuple[str, ...]
    """What comes back, in words."""
    lacks: tuple[str, ...]
    """What does not."""
    _link: ServiceLink = field(repr=False, compare=False)

    async def drop(self) -> None:
        """Frees its room."""
        request = pb.DropCheckpointRequest(checkpoint=self.id)
        await self._link.call("DropCheckpoint", request, pb.DropCheckpointResponse)
