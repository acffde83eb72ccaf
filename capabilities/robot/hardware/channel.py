"""Orders between processes of one machine: a JSON object in a packet, and one in answer.

The sockets have abstract names. So none outlives its process, and a session's sandbox, which has a
network of its own, reaches none.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import select
import socket
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from capd.core import errors

Message: TypeAlias = dict[str, Any]

_PACKET_BYTES = 1 << 16
_MAX_CONNECTIONS = 600
_ANSWER_SECONDS = 10.0
_CREDENTIALS = struct.Struct("3i")


def address(kind: str, subject: str) -> str:
    return f"\0capd-{kind}-{hashlib.sha256(os.fsencode(subject)).hexdigest()[:32]}"


def addresses(kind: str) -> list[str]:
    """Those of one kind that someone listens on."""
    names = Path("/proc/net/unix").read_text(errors="replace").split()
    return sorted({f"\0{name[1:]}" for name in names if name.startswith(f"@capd-{kind}-")})


def port_name(port: str | os.PathLike[str]) -> str:
    """One spelling of a port's path, which lasts while it is unplugged."""
    path = Path(port).absolute()
    return str(path.parent.resolve() / path.name)


@dataclass(frozen=True)
class Request:
    order: str
    arguments: Message
    connection: socket.socket

    @property
    def abandoned(self) -> bool:
        return self.connection.fileno() < 0

    def answer(self, result: Message | errors.Error) -> None:
        if isinstance(result, errors.Error):
            result = {"error": errors.kind_of(result), "message": str(result)}
        with contextlib.suppress(OSError):  # it has gone, or does not read
            self.connection.send(_encode(result))


class Desk:
    """The end that answers. It never blocks on a peer."""

    def __init__(self) -> None:
        self._listeners: list[socket.socket] = []
        self._connections: list[socket.socket] = []

    def listen(self, where: str) -> bool:
        """False if another process listens there."""
        listener = _socket()
        try:
            listener.bind(where)
        except OSError:
            listener.close()
            return False
        listener.listen()
        listener.setblocking(False)
        self._listeners.append(listener)
        return True

    def requests(self, seconds: float, *also: int) -> Iterator[Request]:
        """Those that have come. It waits for one, or for something to read in `also`."""
        sockets: list[Any] = [*self._listeners, *self._connections]
        ready, _, _ = select.select([*sockets, *also], [], [], max(seconds, 0))
        for peer in sockets:
            if peer in ready and peer in self._listeners:
                self._accept(peer)
            elif peer in ready and (request := self._receive(peer)):
                yield request

    def close(self) -> None:
        for peer in (*self._listeners, *self._connections):
            peer.close()

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            connection, _ = listener.accept()
            room = _MAX_CONNECTIONS // (1 if is_trusted(connection) else 2)  # none crowds us out
            if len(self._connections) < room:
                connection.setblocking(False)
                self._connections.append(connection)
            else:
                connection.close()

    def _receive(self, connection: socket.socket) -> Request | None:
        with contextlib.suppress(OSError, ValueError, RecursionError):
            message = json.loads(connection.recv(_PACKET_BYTES))
            if isinstance(message, dict) and "order" in message:
                return Request(str(message.pop("order")), message, connection)
        self._connections.remove(connection)
        connection.close()
        return None


class Line:
    """The end that asks. `gone` is the error for a peer that is absent or silent."""

    def __init__(self, places: Iterable[str], gone: errors.Error) -> None:
        """Connects to the first of `places` that someone listens on."""
        self._gone = gone
        self.connection = _socket()
        self.connection.settimeout(_ANSWER_SECONDS)
        if all(self.connection.connect_ex(where) for where in places):
            self.close()
            raise gone

    def ask(self, order: str, *, seconds: float = _ANSWER_SECONDS, **arguments: Any) -> Message:
        try:
            self.connection.settimeout(seconds)
            self.connection.send(_encode({"order": order, **arguments}))
            packet = self.connection.recv(_PACKET_BYTES)
        except OSError:
            self.close()  # or a late answer would pass for the next order's
            packet = b""
        return _decode(packet, self._gone)

    def close(self) -> None:
        self.connection.close()


async def ask_once(
    where: str,
    gone: errors.Error,
    order: str,
    *,
    seconds: float = _ANSWER_SECONDS,
    **arguments: Any,
) -> Message:
    """As `Line.ask`, for the daemon. The order is on its way before this first yields."""
    with _socket() as connection:
        connection.setblocking(False)
        try:
            connection.connect(where)
            connection.send(_encode({"order": order, **arguments}))
            async with asyncio.timeout(seconds):
                packet = await asyncio.get_running_loop().sock_recv(connection, _PACKET_BYTES)
        except OSError:
            packet = b""
    return _decode(packet, gone)


def is_trusted(connection: socket.socket) -> bool:
    """Whether the peer is this user, or root."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(peer)[1] in (0, os.geteuid())


def _socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _encode(message: Message) -> bytes:
    return json.dumps(message, default=lambda array: array.tolist()).encode()


def _decode(packet: bytes, gone: errors.Error) -> Message:
    if not packet:
        raise type(gone)(str(gone))
    message: Message = json.loads(packet)
    if "error" in message:
        raise errors.from_kind(message["error"], message["message"])
    return message
