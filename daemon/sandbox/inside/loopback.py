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

_RECEIVE, _RESPOND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_REQUEST = struct.Struct("Q24x3Q24x")  # a seccomp_notif's id, and the call's first arguments
_AS_RESULT = 2
_SYN_RETRIES = 2  # nothing answers for another host, so give up in 7 s and not in two minutes


class Loopback:
    def __init__(self, requests: int, owner: int) -> None:
        self.requests = requests
        self._owner = owner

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
            on_failure.pop_all()
        return made
