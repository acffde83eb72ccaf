"""Length-prefixed frames: a worker's end of its connection to the daemon."""

import socket
import struct

HEADER = struct.Struct("!I")


def receive(connection: socket.socket) -> bytes | None:
    """The next frame, or None once the daemon has hung up."""
    header = _receive_exactly(connection, HEADER.size)
    return None if header is None else _receive_exactly(connection, HEADER.unpack(header)[0])


def send(connection: socket.socket, frame: bytes) -> None:
    header = HEADER.pack(len(frame))
    sent = connection.sendmsg([header, frame])
    if sent < len(header) + len(frame):
        connection.sendall(memoryview(header + frame)[sent:])


def _receive_exactly(connection: socket.socket, size: int) -> bytes | None:
    data = b""
    while len(data) < size:
        more = connection.recv(size - len(data), socket.MSG_WAITALL)
        if not more:
            return None
        data += more
    return data
