"""A TCP relay on loopback that can cut or stall its connections."""

import asyncio
import contextlib


class Relay:
    def __init__(self, url):
        self._port = int(url.rpartition(":")[2])
        self._writers = []
        self.cuts = 0
        self.cut_after = None
        """If set, it gives how many more bytes pass before each cut."""
        self.rate = None
        """If set, the bytes a second that each connection carries each way."""
        self._budget = 0
        self._muted = set()
        self._doomed = set()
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

    def kept_its_first(self):
        return not any(writer.is_closing() for writer in self._writers[:2])

    def cut(self):
        self.cuts += 1
        while self._writers:
            self._writers.pop().transport.abort()

    def stall(self):
        self._flowing.clear()

    def flow(self):
        self._flowing.set()

    def mute(self):
        """The present connections lose all that they carry, as when a NAT forgets them."""
        self._muted.update(self._writers)

    def lose_next_reply(self):
        """Cuts in place of the next thing from the daemon that is larger than HTTP/2's chatter."""
        self._doomed = set(self._writers[::2])

    def refuse_new(self):
        self._server.close()

    async def _accept(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, far_writer]
        await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                if writer in self._doomed and len(data) > 64:
                    self._doomed.clear()
                    self.cut()
                    return
                if writer in self._muted:
                    continue
                if self.rate:
                    await asyncio.sleep(len(data) / self.rate)
                writer.write(data)
                await writer.drain()
                self._budget -= len(data)
                if self.cut_after and self._budget < 0:
                    self._budget = self.cut_after()
                    self.cut()
        if writer not in self._muted:
            writer.close()
