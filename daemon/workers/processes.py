"""The daemon's end of its worker processes."""

import asyncio
import contextlib
import os
import pickle
import socket
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar, cast

from capd.core import errors
from capd.core.exits import describe_exit
from capd.core.frames import HEADER
from capd.core.limits import MIB

T = TypeVar("T")


class Workers:
    def __init__(self, fork_server_pid: int, orders: socket.socket) -> None:
        self.fork_server_pidfd = os.pidfd_open(fork_server_pid)
        self._pid = fork_server_pid
        self._orders = orders
        self._orders.setblocking(False)
        self._turn = asyncio.Lock()
        self._errands: set[asyncio.Task[Any]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        """Ends the fork server, which first ends every worker."""
        self._orders.shutdown(socket.SHUT_RDWR)
        os.waitpid(self._pid, 0)

    def require_fork_server(self) -> None:
        if os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise errors.Crashed(
                f"The daemon stopped because the process that starts its workers (pid {self._pid}) "
                "was killed. Start it again."
            )

    async def start(
        self, name: str, main: Callable[[Any, socket.socket], None], capability: str = ""
    ) -> "WorkerProcess":
        """`main` is given the capability with that name or, with none, the whole environment."""
        starting = self._errand(self._start(name, pickle.dumps((main, capability))))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(_kill_if_started)
            raise

    def end(self, pid: int) -> "asyncio.Task[str]":
        """Kills a worker and its children, and says how it ended."""

        async def end() -> str:
            try:
                return describe_exit(await self._order(b"%d" % pid))
            except errors.Crashed:
                return "died"

        return self._errand(end())

    async def _start(self, name: str, order: bytes) -> "WorkerProcess":
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as on_failure, theirs:
            on_failure.enter_context(ours)
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * MIB)
            pid = await self._order(order, theirs.fileno())
            if pid < 0:
                raise errors.LimitExceeded(f"{_capital(name)} cannot start: {os.strerror(-pid)}.")
            on_failure.pop_all()
        worker = WorkerProcess(name, pid, self)
        await asyncio.get_running_loop().create_unix_connection(lambda: worker, sock=ours)
        return worker

    async def _order(self, order: bytes, *fds: int) -> int:
        async with self._turn:
            with contextlib.suppress(OSError):
                socket.send_fds(self._orders, [order], fds)
                if answer := await asyncio.get_running_loop().sock_recv(self._orders, 64):
                    return int(answer)
        raise errors.Crashed("The process that starts the daemon's workers has died.")

    def _errand(self, errand: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """An order runs in a task of its own: once sent, its answer must be read."""
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
        return task


class WorkerProcess(asyncio.BufferedProtocol):
    """A `Worker`."""

    def __init__(self, name: str, pid: int, workers: Workers) -> None:
        self.pid = pid
        self._name = name
        self._workers = workers
        self._buffer = bytearray(1 << 14)
        self._filled = 0
        self._turn = asyncio.Lock()
        self._reply: asyncio.Future[bytes | None] | None = None
        self._ending: asyncio.Task[str] | None = None

    @property
    def alive(self) -> bool:
        return self._ending is None

    async def request(self, message: bytes) -> bytes:
        async with self._turn:
            if self.alive:
                self._reply = asyncio.get_running_loop().create_future()
                self._transport.writelines((HEADER.pack(len(message)), message))
                try:
                    if (reply := await self._reply) is not None:
                        return reply
                except asyncio.CancelledError:
                    self.kill()
                    raise
        assert self._ending is not None
        how = await asyncio.shield(self._ending)
        raise errors.Crashed(f"{_capital(self._name)} (pid {self.pid}) {how}.")

    def kill(self) -> None:
        if self.alive:
            self._ending = self._workers.end(self.pid)
            self._transport.abort()
            self._answer(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.kill()

    def get_buffer(self, sizehint: int) -> memoryview:
        return memoryview(self._buffer)[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled < HEADER.size:
            return
        end = HEADER.size + HEADER.unpack_from(self._buffer)[0]
        if end > len(self._buffer):
            self._buffer = self._buffer + bytes(end - len(self._buffer))
        elif self._filled >= end:
            self._filled = 0
            self._answer(bytes(memoryview(self._buffer)[HEADER.size : end]))

    def _answer(self, reply: bytes | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)
        self._reply = None


def _kill_if_started(starting: "asyncio.Task[WorkerProcess]") -> None:
    if not starting.cancelled() and starting.exception() is None:
        starting.result().kill()


def _capital(name: str) -> str:
    return name[:1].upper() + name[1:]
