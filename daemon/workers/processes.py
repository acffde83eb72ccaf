"""The daemon's end of its worker processes."""

import asyncio
import contextlib
import os
import pickle
import socket
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

from capd.core import errors
from capd.core.exits import describe_exit
from capd.core.frame_stream import FrameStream
from capd.core.limits import MIB
from capd.core.wording import capitalised
from capd.daemon.workers.fork_server import FAREWELL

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
        with contextlib.suppress(OSError):
            self._orders.send(FAREWELL)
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
                raise errors.LimitExceeded(
                    f"{capitalised(name)} cannot start: {os.strerror(-pid)}."
                )
            on_failure.pop_all()
        worker = WorkerProcess(name, pid, self)
        await asyncio.get_running_loop().create_unix_connection(lambda: worker.stream, sock=ours)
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


class WorkerProcess:
    """A `Worker`."""

    def __init__(self, name: str, pid: int, workers: Workers) -> None:
        self.pid = pid
        self.stream = FrameStream(on_end=self._end)
        self._name = name
        self._workers = workers
        self._turn = asyncio.Lock()

    @property
    def alive(self) -> bool:
        return not self.stream.ended

    async def request(self, message: bytes) -> bytes:
        async with self._turn:
            self.send(message)
            try:
                return await self.receive()
            except asyncio.CancelledError:
                self.kill()
                raise

    def send(self, message: bytes) -> None:
        self.stream.send(message)

    async def receive(self) -> bytes:
        if (reply := await self.stream.receive()) is not None:
            return reply
        how = await asyncio.shield(self._ending)
        raise errors.Crashed(f"{capitalised(self._name)} (pid {self.pid}) {how}.")

    def kill(self) -> None:
        self.stream.abort()

    def _end(self) -> None:
        self._ending = self._workers.end(self.pid)


def _kill_if_started(starting: "asyncio.Task[WorkerProcess]") -> None:
    if not starting.cancelled() and starting.exception() is None:
        starting.result().kill()
