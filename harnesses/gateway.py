"""The gateway interface: a session behind a stock protocol, such as SSH or MCP."""

import abc
import socket

from capd.client.session import Session
from capd.protos.daemon_pb2 import EndpointInfo


class Gateway(abc.ABC):
    """Turns a protocol into calls to a session. Subclasses register in the `capd.gateways` entry
    points, under the name that `forward` takes.

    It runs beside the daemon and is its client, with the token of whoever opened the tunnel. So
    rights, steps, the trace and the end at grading need no code here.
    """

    def __init__(self, session: Session, choice: str, secret: bytes) -> None:
        self.session = session
        self.choice = choice
        """What came before the colon, as in `forward("left:ssh")`. Usually empty."""
        self.secret = secret
        """32 bytes to make keys from, the same for each connection of one session and role."""

    @abc.abstractmethod
    async def describe(self) -> EndpointInfo:
        """How a stock client gets in. Raises if the session lacks what the gateway needs."""

    @abc.abstractmethod
    async def serve(self, connection: socket.socket) -> None:
        """Serves one connection to its end."""
