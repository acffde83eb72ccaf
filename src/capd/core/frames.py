"""Length-prefixed frames: a worker's end of its connection to the daemon."""

import socket
import struct

HEADER = struct.Struct("!I")
_MAX_PIECES = 1024  # that one system call takes


def receive(connection: socket.socket) -> bytes | None:
    """The next frame, or None once the daemon has hung up."""
    header = _receive_exactly(connection, HEADER.size)
    return None if header is None else _receive_exactly(connection, HEADER.unpack(header)[0])


def send(connection: socket.socket, *pieces: bytes) -> None:
    """Sends the frame that `pieces` make, without joining them if the socket takes it whole."""
    size = sum(map(len, pieces))
    pieces = (HEADER.pack(size), *pieces)
    sent = connection.sendmsg(pieces[:_MAX_PIECES])
    if sent < HEADER.size + size:
        connection.sendall(memoryview(b"".join(pieces))[sent:])


def _receive_exactly(connection: socket.socket, size: int) -> bytes | None:
    data = b""
    while len(data) < size:
        more = connection.recv(size - len(data), socket.MSG_WAITALL)
        if not more:
            return None
        data += more
    return data
