"""Messages with descriptors, over a Unix packet socket between the daemon and its own processes.

A request is `(id, name, arguments)`. A reply is `(id, failure, value)`, where a failure is
`(errno, text)` and errno 0 marks a fault of ours. Unasked, id 0 carries a process's exit, and
id -1 a limit that was reached.
"""

import array
import marshal
import os
import socket
from collections.abc import Iterable, Sequence
from typing import Any

EXIT_EVENT, LIMIT_EVENT = 0, -1
MAX_DESCRIPTORS = 64
_PACKET_BYTES = 32 * 1024
_SPILLED = b"\0"  # stands for a message that is in the last descriptor


def send(connection: socket.socket, message: Any, fds: Sequence[int] = ()) -> None:
    data = marshal.dumps(message)
    if len(data) <= _PACKET_BYTES:
        _send_packet(connection, data, fds)
        return
    with open(os.memfd_create("message"), "wb") as spill:
        spill.write(data)
        spill.flush()
        _send_packet(connection, _SPILLED, [*fds, spill.fileno()])


def receive(connection: socket.socket) -> tuple[Any, list[int]]:
    """The next message and its descriptors. Raises `EOFError` once the other end has gone."""
    room = socket.CMSG_SPACE(4 * (MAX_DESCRIPTORS + 1))
    try:
        data, extras, _, _ = connection.recvmsg(_PACKET_BYTES, room, socket.MSG_CMSG_CLOEXEC)
    except ConnectionError:
        raise EOFError from None
    fds = [fd for _, _, packed in extras for fd in array.array("i", packed)]
    if data == _SPILLED and fds:
        with open(fds.pop(), "rb") as spill:
            spill.seek(0)
            data = spill.read()
    if data in (b"", _SPILLED):
        raise EOFError
    return marshal.loads(data), fds


def failure_of(error: Exception) -> tuple[int, str]:
    if isinstance(error, OSError) and error.errno:
        return error.errno, str(error.strerror)
    return 0, repr(error)


def close_all(fds: Iterable[int]) -> None:
    for fd in fds:
        os.close(fd)


def _send_packet(connection: socket.socket, data: bytes, fds: Sequence[int]) -> None:
    extras = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))] if fds else []
    connection.sendmsg([data], extras, socket.MSG_NOSIGNAL)
