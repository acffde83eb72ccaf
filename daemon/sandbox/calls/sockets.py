"""Sockets on a sandbox's network, which its supervisor makes and the daemon uses."""

import asyncio
import contextlib
import errno
import socket

from capd.core.errors import InvalidArgument, NotFound, Timeout
from capd.daemon.sandbox.calls.checks import checked_text
from capd.daemon.sandbox.calls.supervised import Supervised
from capd.daemon.sandbox.channel import Refused

_CONNECT_SECONDS = 10.0
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


class SocketCalls(Supervised):
    async def connect(self, address: int | str) -> socket.socket:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if isinstance(address, int):
                    return await self._connect_port(address)
                return await self._connect_path(checked_text(address, "A path"))
        except TimeoutError:
            raise Timeout(f"What listens on {address!r} in the session does not accept.") from None

    async def listen(self, name: str) -> socket.socket | None:
        with contextlib.suppress(Refused, OSError), contextlib.ExitStack() as on_failure:
            (fd,) = await self._open("open_socket", int(socket.AF_UNIX))
            listener = on_failure.enter_context(socket.socket(fileno=fd))
            listener.bind(f"\0{name}")
            listener.listen()
            on_failure.pop_all()
            return listener
        return None

    async def listen_on_port(self, port: int) -> socket.socket:
        """A socket that listens on the sandbox's loopback."""
        with contextlib.ExitStack() as on_failure:
            (fd,) = await self._open("open_socket", int(socket.AF_INET))
            listener = on_failure.enter_context(socket.socket(fileno=fd))
            listener.bind(("127.0.0.1", port))
            listener.listen(socket.SOMAXCONN)
            on_failure.pop_all()
            return listener

    async def _connect_port(self, port: int) -> socket.socket:
        if not 0 < port < 65536:
            raise InvalidArgument(f"A port is a number from 1 to 65535, not {port}.")
        for family, host in _LOOPBACKS:
            with contextlib.suppress(Refused, OSError), contextlib.ExitStack() as on_failure:
                (fd,) = await self._open("open_socket", int(family), port)
                stream = on_failure.enter_context(socket.socket(fileno=fd))
                stream.setblocking(False)
                await asyncio.get_running_loop().sock_connect(stream, (host, port))
                on_failure.pop_all()
                return stream
        raise NotFound(f"Nothing listens on port {port} in the session.")

    async def _connect_path(self, path: str) -> socket.socket:
        while True:
            try:
                (fd,) = await self._open("connect", path)
            except Refused as refusal:
                if refusal.errno != errno.EAGAIN:  # its backlog is full
                    raise NotFound(f"Nothing listens at {path!r}: {refusal}.") from None
                await asyncio.sleep(0.01)
            else:
                stream = socket.socket(fileno=fd)
                stream.setblocking(False)
                return stream
