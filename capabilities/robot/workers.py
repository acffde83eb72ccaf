"""The daemon's side of the worker processes: a pool of warm ones, and a session's loan of one."""

import asyncio
import contextlib
import functools
import os
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from capd.capabilities.robot import orders
from capd.capabilities.robot.orders import Order, Reply
from capd.core import errors
from capd.core.capability import Host, Worker

if TYPE_CHECKING:
    from capd.capabilities.robot.capability import Robot

_MAX_IDLE = 16
_IDLE_SECONDS = 60.0
_CLOSE_TIMEOUT = 5.0
_START_TURN_SECONDS = 3.0


class Pool:
    """Keeps workers between sessions, as loading a simulator takes far longer than a reset."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._idle: dict[Worker, asyncio.TimerHandle] = {}
        self._capacity = _MAX_IDLE
        self._starts = asyncio.Semaphore(2 * len(os.sched_getaffinity(0)))

    @contextlib.asynccontextmanager
    async def turn_to_start(self) -> AsyncIterator[None]:
        """Lets a few cold workers load at a time: all at once, each would pass its deadline.

        A turn is short, so that a backend that is merely waiting holds nobody up.
        """
        if self._idle:
            yield
            return
        await self._starts.acquire()
        turn = asyncio.create_task(asyncio.sleep(_START_TURN_SECONDS))
        turn.add_done_callback(lambda _: self._starts.release())
        try:
            yield
        finally:
            turn.cancel()

    async def take(self) -> Worker:
        while self._idle:
            worker, expiry = self._idle.popitem()
            expiry.cancel()
            if worker.alive:
                return worker
        work = functools.partial(_work, self._host.folder)
        return await self._host.start_worker("the robot's simulator", work)

    def give_back(self, worker: Worker) -> None:
        if len(self._idle) < self._capacity:
            loop = asyncio.get_running_loop()
            self._idle[worker] = loop.call_later(_IDLE_SECONDS, self._evict, worker)
        else:
            worker.kill()

    def close(self) -> None:
        self._capacity = 0
        for worker in list(self._idle):
            self._evict(worker)

    def _evict(self, worker: Worker) -> None:
        self._idle.pop(worker).cancel()
        worker.kill()


class Loan:
    """One session's worker, taken on first use. It carries out orders in turn."""

    def __init__(self, pool: Pool, seed: int, timeout: float) -> None:
        self._pool = pool
        self._begin = Order.BEGIN + orders.NUMBER.pack(seed % (1 << 64))
        self._timeout = timeout
        self._worker: Worker | None = None
        self._crash: errors.Error | None = None
        self._exchange: asyncio.Task[Reply | errors.Error] | None = None
        self._turn = asyncio.Lock()
        self._errands: set[asyncio.Task[None]] = set()

    @property
    def taken(self) -> bool:
        return self._worker is not None

    @property
    def in_use(self) -> bool:
        """It has a worker, or is about to, or has lost one."""
        return self.taken or self._exchange is not None or self._crash is not None

    def tell(self, order: Order, body: bytes) -> None:
        """Gives an order to the present worker, if any, without waiting for it."""

        async def errand() -> None:
            with contextlib.suppress(errors.Error):
                await self.ask(order, body)

        if self.taken:
            self._errands.add(task := asyncio.create_task(errand()))
            task.add_done_callback(self._errands.discard)

    async def ask(self, order: Order, body: bytes = b"") -> Reply:
        """The answer's body, or the seconds to wait for a motion."""
        async with self._turn:
            # An order outlives its caller: cancelling it would kill the worker, and with it the
            # state that is about to be graded.
            if self._exchange and not self._exchange.done():
                await asyncio.wait([self._exchange])
            self._exchange = asyncio.create_task(self._carry_out(order, body))
            try:
                reply = await asyncio.shield(self._exchange)
            finally:
                if self._exchange.done():
                    self._exchange = None
        if isinstance(reply, errors.Error):
            raise reply
        return reply

    async def try_out(self) -> None:
        """Makes a backend and closes it, which leaves a warm worker."""
        try:
            await self.ask(Order.HALT)
        finally:
            await self.close()

    async def close(self) -> None:
        for errand in self._errands:
            errand.cancel()
        if self._exchange and not self._exchange.done():
            self._exchange.cancel()
            await asyncio.wait([self._exchange])
        if self._worker is None:
            return
        try:
            with contextlib.suppress(errors.Error, TimeoutError):
                async with asyncio.timeout(_CLOSE_TIMEOUT):
                    orders.body_of(await self._worker.request(Order.END.value))
                self._pool.give_back(self._worker)
                self._worker = None
        finally:
            self._discard()

    async def _carry_out(self, order: Order, body: bytes) -> Reply | errors.Error:
        if order is Order.RESET and not (self._worker and self._worker.alive):
            self._discard()
            self._crash = None
        if order is Order.GLANCE and not self._worker:  # a watcher never starts one
            return b""
        if self._crash:
            return self._crash.with_traceback(None)
        try:
            turn = contextlib.nullcontext() if self._worker else self._pool.turn_to_start()
            async with turn, asyncio.timeout(self._timeout):
                worker = self._worker or await self._borrow()
                return orders.body_of(await worker.request(order + body))
        except errors.Crashed as error:
            return self._lose(str(error))
        except errors.Error as error:
            return error
        except TimeoutError:
            return self._lose(
                f"The robot's backend gave no answer in {self._timeout:g} s and was killed. "
                "If it needs longer, raise Robot(timeout=)."
            )
        except asyncio.CancelledError:
            self._discard()
            raise

    async def _borrow(self) -> Worker:
        self._worker = await self._pool.take()
        try:
            orders.body_of(await self._worker.request(self._begin))
        except errors.Error:
            self._discard()
            raise
        return self._worker

    def _lose(self, cause: str) -> errors.Error:
        self._discard()
        self._crash = errors.Crashed(f"{cause} The episode is lost: reset() begins a new one.")
        return self._crash

    def _discard(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker = None


def _work(folder: Path, robot: "Robot", connection: socket.socket) -> None:
    from capd.capabilities.robot.runner import answer_orders  # keeps NumPy out of the daemon

    os.chdir(folder)  # where an author's relative paths start
    # Sessions run side by side, and Mesa's threads would cost each frame a third more CPU time.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    answer_orders(robot._backend, robot._clock, robot._safety, connection)
