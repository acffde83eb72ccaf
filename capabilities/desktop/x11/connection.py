"""One connection to an X server: requests, replies and events, all bounded in size and time."""

import array
import asyncio
import collections
import contextlib
import socket
import struct
from collections.abc import Callable, Iterator
from typing import Any

from capd.core import errors
from capd.core.limits import MIB

ANSWER_SECONDS = 10
_READ_BYTES = 16 << 10  # at each turn of the loop, so that a flood of events delays nobody
_MOST_REPLY = 4 * MIB
_MOST_BACKLOG = 16 * MIB
_ERROR, _REPLY = 0, 1
_INTERN_ATOM, _GET_INPUT_FOCUS, _QUERY_EXTENSION = 16, 43, 98


class Lost(errors.Crashed):
    """The connection is over. The message continues "The X server ..."."""


class Refused(errors.WrongState):
    """The server answered with an error, as it does when a window has just closed."""


class Packet(bytes):
    """A reply or an event. What a lying server leaves out reads as zeros."""

    @property
    def kind(self) -> int:
        return self[0] & 0x7F

    def read(self, layout: str, offset: int) -> tuple[Any, ...]:
        size = struct.calcsize(f"<{layout}")
        return struct.unpack(f"<{layout}", self[offset : offset + size].ljust(size, b"\0"))

    def word(self, offset: int) -> int:
        return int.from_bytes(self[offset : offset + 4], "little")


def words(data: bytes) -> list[int]:
    return list(struct.unpack_from(f"<{len(data) // 4}I", data))


class Connection:
    def __init__(self, stream: socket.socket) -> None:
        """Takes over a non-blocking socket. `open` comes next."""
        self.root = 0
        self.depth = 0
        self.keycodes = range(0)
        self.lost: Lost | None = None
        self.listeners: list[Callable[[Packet], None]] = []
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._sequence = 0
        self._next_id = 0
        self._atoms: dict[str, int] = {}
        self._greeting: asyncio.Future[Packet] = self._loop.create_future()
        self._asked = collections.deque[tuple[int, asyncio.Future[Packet]]]()
        self._expected: set[asyncio.Future[Packet]] = set()
        self._loop.add_reader(stream.fileno(), self._read)

    async def open(self, cookie: bytes = b"") -> None:
        method = b"MIT-MAGIC-COOKIE-1" if cookie else b""
        self._write(struct.pack("<cxHHHHxx", b"l", 11, 0, len(method), len(cookie)))
        self._write(_padded(method) + _padded(cookie))
        greeting = await self._answer(self._greeting)
        if greeting[0] != 1:
            reason = greeting[8 : 8 + greeting[1]].decode(errors="replace").strip()
            raise self.close(f"refused the connection: {reason}")
        self._next_id, vendor, formats, first, last = greeting.read("I8xH3xB4xBB", 12)
        self.keycodes = range(first, max(first + 1, min(last + 1, first + 255)))
        self.root, self.depth = greeting.read("I34xB", 40 + vendor + -vendor % 4 + 8 * formats)

    def new_id(self) -> int:
        self._next_id = (self._next_id + 1) % (1 << 32)
        return self._next_id

    @property
    def backlog(self) -> int:
        return len(self._outgoing)

    def send(
        self, opcode: int, detail: int, layout: str = "", *values: Any, tail: bytes = b""
    ) -> None:
        """A request that has no reply. A failure shows at the next `ask`."""
        self._write(self._request(opcode, detail, struct.pack(f"<{layout}", *values) + tail))

    async def ask(
        self, opcode: int, detail: int, layout: str = "", *values: Any, tail: bytes = b""
    ) -> Packet:
        self.check()
        reply: asyncio.Future[Packet] = self._loop.create_future()
        self._asked.append(((self._sequence + 1) & 0xFFFF, reply))
        self.send(opcode, detail, layout, *values, tail=tail)
        answer = await self._answer(reply)
        if answer[0] == _ERROR:
            raise Refused(f"The X server refused request {opcode} with error {answer[1]}.")
        return answer

    async def send_descriptor(self, fd: int, opcode: int, detail: int, body: bytes) -> None:
        while self._outgoing:
            await self.sync()
        self.check()
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [fd]))]
        try:
            self._stream.sendmsg([self._request(opcode, detail, body)], rights)
        except OSError:
            raise self.close("closed the connection") from None

    async def sync(self) -> None:
        """Returns when the server has dealt with all that was sent."""
        await self.ask(_GET_INPUT_FOCUS, 0)

    async def atom(self, name: str) -> int:
        if name not in self._atoms:
            reply = await self.ask(_INTERN_ATOM, 0, "Hxx", len(name), tail=name.encode())
            self._atoms[name] = reply.word(8)
        return self._atoms[name]

    async def extension(self, name: str) -> tuple[int, int]:
        """Its opcode and its first event."""
        reply = await self.ask(_QUERY_EXTENSION, 0, "Hxx", len(name), tail=name.encode())
        if not reply[8]:
            raise self.close(f"lacks the {name} extension")
        return reply[9], reply[10]

    @contextlib.contextmanager
    def expecting(self, wanted: Callable[[Packet], bool]) -> Iterator[asyncio.Future[Packet]]:
        """The first such event from now on, for `arrival`."""
        event: asyncio.Future[Packet] = self._loop.create_future()

        def listen(packet: Packet) -> None:
            if not event.done() and wanted(packet):
                event.set_result(packet)

        self.listeners.append(listen)
        self._expected.add(event)
        try:
            yield event
        finally:
            self.listeners.remove(listen)
            self._expected.discard(event)

    async def arrival(self, event: asyncio.Future[Packet], seconds: float) -> Packet | None:
        self.check()
        await asyncio.wait([event], timeout=seconds)
        self.check()
        return event.result() if event.done() else None

    def check(self) -> None:
        if self.lost:
            raise Lost(str(self.lost))

    def close(self, why: str = "was closed") -> Lost:
        if self.lost is None:
            self.lost = Lost(why)
            self._loop.remove_reader(self._stream.fileno())
            self._loop.remove_writer(self._stream.fileno())
            self._stream.close()
            for waiter in (self._greeting, *(reply for _, reply in self._asked), *self._expected):
                waiter.cancel()
        return Lost(str(self.lost))

    async def _answer(self, reply: asyncio.Future[Packet]) -> Packet:
        if answer := await self.arrival(reply, ANSWER_SECONDS):
            return answer
        raise self.close(f"did not answer for {ANSWER_SECONDS} s")

    def _request(self, opcode: int, detail: int, body: bytes) -> bytes:
        self._sequence += 1
        body = _padded(body)
        return struct.pack("<BBH", opcode, detail, 1 + len(body) // 4) + body

    def _write(self, data: bytes) -> None:
        if self.lost:
            return
        waiting = bool(self._outgoing)
        self._outgoing += data
        if len(self._outgoing) > _MOST_BACKLOG:
            self.close("stopped reading")
        elif not waiting:
            self._flush()
            if self._outgoing and not self.lost:
                self._loop.add_writer(self._stream.fileno(), self._drain)

    def _flush(self) -> None:
        try:
            del self._outgoing[: self._stream.send(self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            self.close("closed the connection")

    def _drain(self) -> None:
        self._flush()
        if not self._outgoing and not self.lost:
            self._loop.remove_writer(self._stream.fileno())

    def _read(self) -> None:
        try:
            data = self._stream.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close("closed the connection")
        self._incoming += data
        while not self.lost and len(self._incoming) >= 8:
            size = self._next_size()
            if size > _MOST_REPLY:
                self.close(f"sent a reply of {size} bytes")
            elif size <= len(self._incoming):
                packet = Packet(self._incoming[:size])
                del self._incoming[:size]
                self._deliver(packet)
            else:
                return

    def _next_size(self) -> int:
        if not self._greeting.done():
            return 8 + 4 * int.from_bytes(self._incoming[6:8], "little")
        extra = int.from_bytes(self._incoming[4:8], "little") if self._incoming[0] == _REPLY else 0
        return 32 + 4 * extra

    def _deliver(self, packet: Packet) -> None:
        if not self._greeting.done():
            self._greeting.set_result(packet)
        elif packet[0] > _REPLY:
            for listen in self.listeners:
                listen(packet)
        elif self._asked and self._asked[0][0] == packet.read("H", 2)[0]:
            self._asked.popleft()[1].set_result(packet)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
