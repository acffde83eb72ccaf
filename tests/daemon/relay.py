"""A TCP relay on loopback that can cut or stall its connections."""

import asyncio
import contextlib


class Relay:
    def __init__(self, url):
        self._port = int(url.rpartition(":")[2])
        self._writers = []
        self.accepted = 0
        self._flowing = asyncio.Event()
        self._flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exc_info):
        self._server.close()
        self.cut()
        self._flowing.set()

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    def stall(self):
        self._flowing.clear()

    async def _accept(self, reader, writer):
        self.accepted += 1
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, far_writer]
        await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        writer.close()
