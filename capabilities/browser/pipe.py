"""Chromium's one DevTools pipe, shared among clients that each seem to have it alone.

Each client is given a DevTools session on the browser itself, and owns the sessions that it
attaches from there. Message ids count per session, so they pass unchanged.
"""

import asyncio
import contextlib
import itertools
import json
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from capd.core.limits import MAX_MESSAGE_BYTES

Json: TypeAlias = dict[str, Any]

_READ_BYTES = 256 * 1024
_FLOOD_MESSAGES = 100  # in one read


class Pipe:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._owners: dict[str, Line] = {}
        self._opening: dict[int, Line] = {}
        self._ids = itertools.count(-1, -1)  # apart from the clients', whose errors can land here

    async def open_line(self, receive: Callable[[Json], None]) -> "Line":
        """Raises `ConnectionError` once Chromium has hung up."""
        line = Line(self, receive)
        if not self._writer.is_closing():
            self._opening[self._ask("Target.attachToBrowserTarget")] = line
            outcomes: list[asyncio.Future[Any]] = [line.opened, line.closed]
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        if not line.opened.done():
            raise ConnectionError("Chromium has closed its pipe.")
        return line

    async def serve(self) -> None:
        """Returns when Chromium hangs up. Raises if what it says is not the protocol."""
        unfinished = bytearray()
        oversized = False
        try:
            while chunk := await self._read():
                began = time.monotonic()
                *ends, rest = chunk.split(b"\0")
                for end in ends:
                    if not oversized:
                        self._deliver(json.loads((unfinished + end).decode(errors="replace")))
                    unfinished.clear()
                    oversized = False
                unfinished += rest
                if len(unfinished) > MAX_MESSAGE_BYTES:
                    unfinished.clear()
                    oversized = True
                # A page that floods us with events gets a third of the loop at most.
                flooded = len(ends) > _FLOOD_MESSAGES
                await asyncio.sleep(2 * (time.monotonic() - began) if flooded else 0)
        finally:
            self.close()

    def close(self) -> None:
        self._writer.transport.abort()
        for line in {*self._owners.values(), *self._opening.values()}:
            line.close()

    async def drain(self) -> None:
        await self._writer.drain()

    async def _read(self) -> bytes:
        with contextlib.suppress(OSError):
            return await self._reader.read(_READ_BYTES)
        return b""

    def _deliver(self, message: Json) -> None:
        session = message.get("sessionId")
        if session is None:
            if line := self._opening.pop(message.get("id", 0), None):
                line.opened.set_result(root := message["result"]["sessionId"])
                self._owners[root] = line
        elif line := self._owners.get(session):
            if message.get("method") == "Target.attachedToTarget":
                self._owners[message["params"]["sessionId"]] = line
            elif message.get("method") == "Target.detachedFromTarget":
                self._owners.pop(message["params"]["sessionId"], None)
            if session == line.opened.result():
                del message["sessionId"]
            line.receive(message)

    def _ask(self, method: str, **params: object) -> int:
        self._write({"id": (number := next(self._ids)), "method": method, "params": params})
        return number

    def _write(self, message: Json) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps(message).encode() + b"\0")


class Line:
    """One client's share of the pipe."""

    def __init__(self, pipe: Pipe, receive: Callable[[Json], None]) -> None:
        self._pipe = pipe
        self.receive = receive
        self.opened: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def send(self, message: Json) -> None:
        session = message.get("sessionId") or self.opened.result()
        if self._pipe._owners.get(session) is self:
            self._pipe._write({**message, "sessionId": session})
        else:
            error = {"code": -32001, "message": "Session with given id not found."}
            self.receive(reply_to(message, error=error))

    def close(self) -> None:
        """Chromium undoes whatever the client had switched on."""
        if self.closed.done():
            return
        self.closed.set_result(None)
        owners = self._pipe._owners
        for session in [session for session, line in owners.items() if line is self]:
            del owners[session]
        if self.opened.done():
            self._pipe._ask("Target.detachFromTarget", sessionId=self.opened.result())


def reply_to(request: Json, **outcome: Json) -> Json:
    return {key: request[key] for key in ("id", "sessionId") if key in request} | outcome
