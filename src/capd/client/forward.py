"""A port on the caller's loopback that leads into a session."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Self

from capd.client.transport import ServiceLink
from capd.core import errors
from capd.core.limits import CHUNK_BYTES
from capd.protos.daemon_pb2 import TunnelFrame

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

    @classmethod
    async def _open(cls, link: ServiceLink, target: str, url_pattern: str) -> Self:
        endpoint = cls(link, target)
        await endpoint._listen()
        endpoint.url = url_pattern.format(host=endpoint.host, port=endpoint.port)
        return endpoint

    async def close(self) -> None:
        self._server.close()
        for tunnel in self._tunnels:
            tunnel.cancel()
        await asyncio.gather(*self._tunnels, return_exceptions=True)

    async def _listen(self) -> None:
        self._server = await asyncio.start_server(self._accept, self.host, 0, limit=CHUNK_BYTES)
        self.port = self._server.sockets[0].getsockname()[1]

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tunnel = asyncio.create_task(self._carry(reader, writer))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)
        tunnel.add_done_callback(lambda _: writer.close())

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def outgoing() -> AsyncIterator[TunnelFrame]:
            yield TunnelFrame(target=self._target)
            while data := await reader.read(CHUNK_BYTES):
                yield TunnelFrame(data=data)
            yield TunnelFrame(end=True)

        incoming = self._link.download("Tunnel", outgoing(), TunnelFrame)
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
            _log.warning("The tunnel to %s closed: %s", self._target, error)
        except OSError:
            pass
