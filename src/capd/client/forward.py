"""A port on the caller's loopback that leads into a session."""

import asyncio
import contextlib
import logging
import re
from collections.abc import AsyncIterator
from typing import Self

from capd.client.ssh_login import SshLogin
from capd.client.transport import ServiceLink
from capd.core import errors
from capd.core.limits import CHUNK_BYTES
from capd.protos.daemon_pb2 import EndpointInfo, TunnelFrame

_log = logging.getLogger("capd")


class Endpoint:
    """Each connection to `host`:`port` becomes a tunnel to the target."""

    host = "127.0.0.1"
    port: int
    url: str

    def __init__(self, link: ServiceLink, target: str) -> None:
        self._link = link
        self._target = target
        self._tunnels: set[asyncio.Task[None]] = set()
        self._login: SshLogin | None = None

    @property
    def command(self) -> list[str]:
        """For SSH: a stock `ssh` argv, with the session's key and its pinned host key."""
        return self._require_login().command

    @property
    def config(self) -> str:
        """For SSH: the same as an ssh config, for the host `capd-SESSION_ID`."""
        return self._require_login().config

    @classmethod
    async def _open(cls, link: ServiceLink, target: str, info: EndpointInfo) -> Self:
        endpoint = cls(link, target)
        await endpoint._listen()
        endpoint.url = info.url.format(host=endpoint.host, port=endpoint.port)
        if info.ssh_key:
            alias = re.sub(r"[^\w-]", "", f"capd-{link.envelope.session}")
            endpoint._login = SshLogin(info, alias, endpoint.host, endpoint.port)
        return endpoint

    async def close(self) -> None:
        self._server.close()
        if self._login:
            self._login.remove()
        for tunnel in self._tunnels:
            tunnel.cancel()
        await asyncio.gather(*self._tunnels, return_exceptions=True)

    def _require_login(self) -> SshLogin:
        if self._login is None:
            raise errors.WrongState(f'{self._target} is not SSH. Use its url, or forward("ssh").')
        return self._login

    async def _listen(self) -> None:
        self._server = await asyncio.start_server(self._accept, self.host, 0, limit=CHUNK_BYTES)
        self.port = self._server.sockets[0].getsockname()[1]

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tunnel = asyncio.create_task(carry(self._link, self._target, reader, writer))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)
        tunnel.add_done_callback(lambda _: writer.close())


async def carry(
    link: ServiceLink, target: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Joins a connection to a tunnel, until both have ended."""

    async def outgoing() -> AsyncIterator[TunnelFrame]:
        yield TunnelFrame(target=target)
        while data := await reader.read(CHUNK_BYTES):
            yield TunnelFrame(data=data)
        yield TunnelFrame(end=True)

    incoming = link.download("Tunnel", outgoing(), TunnelFrame)
    try:
        async with contextlib.aclosing(incoming):
            async for frame in incoming:
                if writer.is_closing():
                    return
                if frame.end:
                    writer.write_eof()
                elif frame.data:
                    writer.write(frame.data)
                    await writer.drain()
    except errors.Error as error:
        # The program on the other end of the socket can be told nothing but that it closed.
        _log.warning("The tunnel to %s closed: %s", target, error)
    except OSError:
        pass
