"""The public TCP port, when it has no TLS. A connection's first byte tells what it is: a shortcut's
lane is handed over, and anything else is relayed to gRPC, which cannot adopt a connection.

It has a thread of its own, so that gRPC's pings are answered however busy the daemon's loop is.
"""

import asyncio
import contextlib
import errno
import mmap
import socket
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any

import uvloop

from capd.core.address import Address
from capd.core.limits import MIB
from capd.daemon.accepting import accepted

_EVERYWHERE = ("0.0.0.0", "::")
_FIRST_BYTE_SECONDS = 60
_FAREWELL_SECONDS = 0.2
_LANE = b"\0"  # the start of a frame's length. HTTP/2 starts with "PRI"
_OPTIONS = (
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    # A peer that has vanished is dropped in under a minute, as gRPC's pings would have it.
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 50_000),
)


def bind(address: Address, stack: contextlib.ExitStack) -> list[socket.socket]:
    """Listens at all of a name's addresses, on one port. Either wildcard means IPv4 and IPv6."""
    host, port = address.host.strip("[]"), address.port
    if host in _EVERYWHERE:
        both = socket.has_dualstack_ipv6()
        places: list[Any] = [(socket.AF_INET6, ("::", 0)) if both else (socket.AF_INET, ("", 0))]
    else:
        both, found = False, socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        places = list(dict.fromkeys((family, where) for family, _, _, _, where in found))
    listeners: list[socket.socket] = []
    for place in places:
        family, (ip, _, *scope) = place
        try:
            listener = stack.enter_context(socket.socket(family))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, not both)
            listener.bind((ip, port, *scope))
            listener.listen(socket.SOMAXCONN)
        except OSError as error:
            if error.errno == errno.EADDRINUSE or (place is places[-1] and not listeners):
                raise
        else:
            listeners.append(listener)
            port = listener.getsockname()[1]
    return listeners


class FrontDoor:
    def __init__(self, grpc_name: str, take_lane: Callable[[socket.socket], None]) -> None:
        """`grpc_name` is gRPC's abstract socket. `take_lane` runs on the caller's loop."""
        self._grpc_address = f"\0{grpc_name}"
        self._take_lane = take_lane
        self._home = asyncio.get_running_loop()
        self._closing = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._buffer = memoryview(mmap.mmap(-1, MIB // 4))  # it takes memory only as it is used

    @contextlib.asynccontextmanager
    async def open(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        self._loop = uvloop.new_event_loop()
        thread = threading.Thread(target=self._run, args=(listeners,), name="capd-door")
        thread.start()
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._closing.set)
            await asyncio.to_thread(thread.join)

    def _run(self, listeners: Sequence[socket.socket]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listeners))

    async def _serve(self, listeners: Sequence[socket.socket]) -> None:
        acceptors = [asyncio.create_task(self._accept(listener)) for listener in listeners]
        await self._closing.wait()
        for acceptor in acceptors:
            acceptor.cancel()
        if self._tasks:  # gRPC's last words are still on their way
            await asyncio.wait(self._tasks, timeout=_FAREWELL_SECONDS)

    async def _accept(self, listener: socket.socket) -> None:
        async for line in accepted(listener):
            self._tasks.add(task := asyncio.create_task(self._sort(line)))
            task.add_done_callback(self._tasks.discard)

    async def _sort(self, line: socket.socket) -> None:
        with contextlib.suppress(OSError), line:
            for option in _OPTIONS:
                line.setsockopt(*option)
            first = await self._peek(line)
            if first == _LANE:
                self._home.call_soon_threadsafe(self._take_lane, line.dup())
            elif first:
                await self._relay(line)

    async def _peek(self, line: socket.socket) -> bytes:
        readable = asyncio.Event()
        self._loop.add_reader(line, readable.set)
        try:
            await asyncio.wait_for(readable.wait(), _FIRST_BYTE_SECONDS)
        finally:
            self._loop.remove_reader(line)
        return line.recv(1, socket.MSG_PEEK)

    async def _relay(self, outer: socket.socket) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as inner:
            inner.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)
            inner.connect(self._grpc_address)
            await _until_one_ends(self._pump(outer, inner), self._pump(inner, outer))

    async def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while rest := await self._pass_on(source, sink):
                await self._loop.sock_sendall(sink, rest)

    async def _pass_on(self, source: socket.socket, sink: socket.socket) -> bytes:
        """Copies until `sink` is full, and gives what did not fit. Empty at the end of either."""
        stopped: asyncio.Future[bytes] = self._loop.create_future()

        def copy() -> None:
            size = sent = 0
            try:
                size = source.recv_into(self._buffer)
                sent = sink.send(self._buffer[:size])
            except BlockingIOError:
                if not size:
                    return
            except OSError:
                size = 0
            if (sent < size or not size) and not stopped.done():
                self._loop.remove_reader(source)
                stopped.set_result(bytes(self._buffer[sent:size]))

        self._loop.add_reader(source, copy)
        try:
            return await stopped
        finally:
            self._loop.remove_reader(source)


async def _until_one_ends(*works: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
