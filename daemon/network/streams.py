"""A TCP connection, read as HTTP or as plain bytes."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import h11

_CHUNK_BYTES = 1 << 16
_LINGER_SECONDS = 120.0  # of silence, once the other direction has ended


class Stream:
    def __init__(
        self,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        role: type[h11.CLIENT] | type[h11.SERVER],
    ) -> None:
        self._reader, self._writer = streams
        self.http = h11.Connection(role)

    async def receive(self) -> Any:
        """The next of h11's events."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self._reader.read(_CHUNK_BYTES))
        return event

    async def send(self, *events: h11.Event) -> None:
        await self._write(b"".join(self.http.send(event) or b"" for event in events))

    async def wait_for_hang_up(self) -> None:
        """Returns at the end of its input. Requests that are sent ahead are kept, within bounds."""
        while len(self.http.trailing_data[0]) < _CHUNK_BYTES:
            self.http.receive_data(data := await self._reader.read(_CHUNK_BYTES))
            if not data:
                return
        await asyncio.Future()

    async def join(self, other: "Stream") -> None:
        """Carries bytes both ways until both ways have ended."""
        ended = 0
        silences: dict[Stream, asyncio.Timeout] = {}

        async def carry(source: Stream, sink: Stream) -> None:
            nonlocal ended
            clock = asyncio.get_running_loop().time
            async with asyncio.timeout(None) as silences[source]:
                await sink._write(source.http.trailing_data[0])
                while True:
                    if ended:
                        silences[source].reschedule(clock() + _LINGER_SECONDS)
                    if not (data := await source._reader.read(4 * _CHUNK_BYTES)):
                        break
                    await sink._write(data)
            del silences[source]
            ended += 1
            if sink._writer.can_write_eof() and not sink._writer.is_closing():
                sink._writer.write_eof()
            if sink in silences and not silences[sink].expired():
                silences[sink].reschedule(clock() + _LINGER_SECONDS)

        await race(carry(self, other), carry(other, self), until=asyncio.FIRST_EXCEPTION)

    async def finish(self) -> None:
        """Closes it once what was written has gone out."""
        self._writer.close()
        async with asyncio.timeout(_LINGER_SECONDS):
            await self._writer.wait_closed()

    def abort(self) -> None:
        self._writer.transport.abort()

    async def _write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(data)
        await self._writer.drain()


async def race(*works: Coroutine[Any, Any, None], until: str = asyncio.FIRST_COMPLETED) -> None:
    """Runs them together, cancels those that are left, and raises the first one's failure."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
