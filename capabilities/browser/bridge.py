"""Carries DevTools messages between a WebSocket client and a line of the pipe."""

import asyncio
import contextlib
import json
from collections.abc import Callable

from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from capd.capabilities.browser.pipe import Json, Line, Pipe
from capd.core.limits import CHUNK_BYTES, MAX_MESSAGE_BYTES

_MOST_BACKLOG = 32 * CHUNK_BYTES
_DATA = (Opcode.TEXT, Opcode.BINARY, Opcode.CONT)


class Bridge:
    """Passes everything on. A subclass overrides the two directions to change what passes."""

    line: Line

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._socket = ServerProtocol(max_size=MAX_MESSAGE_BYTES)

    def to_browser(self, command: Json) -> None:
        self.line.send(command)

    def to_client(self, message: Json) -> None:
        if self._writer.is_closing() or self._socket.state is not State.OPEN:
            return
        if self._writer.transport.get_write_buffer_size() > _MOST_BACKLOG:
            self._writer.transport.abort()  # it has stopped reading
        else:
            self._socket.send_text(self.encode(message))
            self._flush()

    def encode(self, message: Json) -> bytes:
        return json.dumps(message).encode()

    async def carry(self, head: bytes, pipe: Pipe) -> None:
        """Serves until either side hangs up. `head` is the HTTP request, which has been read."""
        self.line = await pipe.open_line(self.to_client)
        self.line.closed.add_done_callback(lambda _: self._writer.close())
        try:
            await self.begin()
            received, command = head, bytearray()
            while received:
                self._socket.receive_data(received)
                for event in self._socket.events_received():
                    if isinstance(event, Request):
                        self._socket.send_response(self._socket.accept(event))
                    elif isinstance(event, Frame) and event.opcode in _DATA:
                        command += event.data
                        if event.fin:
                            self._take(bytes(command))
                            command.clear()
                self._flush()
                await pipe.drain()
                received = await self._reader.read(CHUNK_BYTES)
        finally:
            self.line.close()

    async def begin(self) -> None:
        """Called once the line is open, before the client is heard."""

    def _take(self, text: bytes) -> None:
        with contextlib.suppress(ValueError, RecursionError):
            match command := json.loads(text):
                case {"id": int(number), "method": str()} if (
                    abs(number) < 1 << 31
                    and isinstance(command.get("sessionId", ""), str)
                    and isinstance(command.get("params") or {}, dict)
                ):
                    self.to_browser(command)
                    return
        problem = "A command is a JSON object with an integer 'id' and a string 'method'."
        self.to_client({"error": {"code": -32600, "message": problem}})

    def _flush(self) -> None:
        for data in self._socket.data_to_send():
            if not data:
                self._writer.close()
            elif not self._writer.is_closing():
                self._writer.write(data)


class OneTargetBridge(Bridge):
    """Shows the client one target as though there were nothing else, as /devtools/page/ID does."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, target: str
    ) -> None:
        super().__init__(reader, writer)
        self._target = target
        self._session = ""
        self._attached: Callable[[], None] | None = None

    async def begin(self) -> None:
        answered = asyncio.Event()
        self._attached = answered.set
        self.line.closed.add_done_callback(lambda _: answered.set())
        params = {"targetId": self._target, "flatten": True}
        self.line.send({"id": 0, "method": "Target.attachToTarget", "params": params})
        await answered.wait()
        if not self._session:
            raise ConnectionError(f"There is no target {self._target}.")

    def to_browser(self, command: Json) -> None:
        super().to_browser({**command, "sessionId": command.get("sessionId") or self._session})

    def to_client(self, message: Json) -> None:
        if "sessionId" in message:
            if message["sessionId"] == self._session:
                del message["sessionId"]
            super().to_client(message)
        elif "id" in message and self._attached:
            self._session = message.get("result", {}).get("sessionId", "")
            self._attached()
        elif message.get("method") == "Target.detachedFromTarget":
            self.line.close()
        elif "error" in message:
            super().to_client(message)
