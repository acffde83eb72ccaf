"""Length-prefixed frames: a worker's end of its connection to the daemon."""

import socket
import struct

HEADER = struct.Struct("!I")
_FIRST_BYTES = 4096
_MAX_PIECES = 1024  # that one system call takes


def receive(connection: socket.socket) -> bytes | None:
    """The next frame, or None once the daemon has hung up. The ends take turns, so no read can
    reach into the frame after it."""
    start = _at_least(connection, HEADER.size, connection.recv(_FIRST_BYTES))
    if start is None:
        return None
    whole = _at_least(connection, HEADER.size + HEADER.unpack_from(start)[0], start)
    return whole and whole[HEADER.size :]


def send(connection: socket.socket, *pieces: bytes) -> None:
    """Sends the frame that `pieces` make, without joining them if the socket takes it whole."""
    size = sum(map(len, pieces))
    pieces = (HEADER.pack(size), *pieces)
    sent = connection.sendmsg(pieces[:_MAX_PIECES])
    if sent < HEADER.size + size:
        connection.sendall(memoryview(b"".join(pieces))[sent:])


def _at_least(connection: socket.socket, size: int, data: bytes) -> bytes | None:
    while len(data) < size:
        more = connection.recv(size - len(data), socket.MSG_WAITALL)
        if not more:
            return None
        data += more
    return data
