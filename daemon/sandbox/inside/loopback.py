"""Makes the IP sockets of a sandbox that shares the host's network.

Landlock judges ports, not addresses. So the sandbox makes no IP socket itself, and is handed TCP
sockets that are tied to the loopback device, which only CAP_NET_RAW can undo. It gets no UDP: a
datagram can name another device to leave by.
"""

import contextlib
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Iterable

from capd.daemon.sandbox.inside import syscall_filter

_RECEIVE, _RESPOND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_REQUEST = struct.Struct("Q24x3Q24x")  # a seccomp_notif's id, and the call's first arguments
_AS_RESULT = 2
_SO_ATTACH_FILTER, _SO_LOCK_FILTER = 26, 44
_LOAD_HALF, _IF_EQUAL, _RETURN = 0x28, 0x15, 0x06
_SYN_RETRIES = 2  # nothing answers for another host, so give up in 7 s and not in two minutes


class Loopback:
    def __init__(self, requests: int, owner: int, closed_ports: Iterable[int]) -> None:
        self.requests = requests
        self._owner = owner
        # Drops what comes from a closed port. Unlike Landlock's rule, this holds on any kernel,
        # for TCP Fast Open, and when the daemon connects the socket for a tunnel.
        self._deafness = [(_LOAD_HALF, 0, 0, 0)]
        for port in closed_ports:
            self._deafness += [(_IF_EQUAL, 0, 1, port), (_RETURN, 0, 0, 0)]
        self._deafness.append((_RETURN, 0, 0, 0xFFFFFFFF))

    def answer(self) -> None:
        request = bytearray(_REQUEST.size)
        with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller has gone
            fcntl.ioctl(self.requests, _RECEIVE, request)
            call, family, kind, protocol = _REQUEST.unpack(request)
            try:
                with self._make(family & 0xFF, kind & 0xFFFFFFFF, protocol & 0xFFFFFFFF) as made:
                    flags = os.O_CLOEXEC if kind & socket.SOCK_CLOEXEC else 0
                    gift = struct.pack("Q4I", call, _AS_RESULT, made.fileno(), 0, flags)
                    fcntl.ioctl(self.requests, _ADD_DESCRIPTOR, gift)
            except OSError as error:
                refusal = struct.pack("QqiI", call, 0, -(error.errno or errno.EACCES), 0)
                fcntl.ioctl(self.requests, _RESPOND, refusal)

    def _make(self, family: int, kind: int, protocol: int) -> socket.socket:
        is_stream = kind & ~(socket.SOCK_CLOEXEC | socket.SOCK_NONBLOCK) == socket.SOCK_STREAM
        if not is_stream:
            raise OSError(errno.EACCES, "")
        if protocol not in (0, socket.IPPROTO_TCP):  # as programs expect when they try MPTCP
            raise OSError(errno.EPROTONOSUPPORT, "")
        with contextlib.ExitStack() as on_failure:
            made = on_failure.enter_context(socket.socket(family, kind))
            os.fchown(made.fileno(), self._owner, self._owner)
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, _SYN_RETRIES)
            with syscall_filter.assembled(self._deafness) as code:
                made.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, code)
            made.setsockopt(socket.SOL_SOCKET, _SO_LOCK_FILTER, 1)
            on_failure.pop_all()
        return made
