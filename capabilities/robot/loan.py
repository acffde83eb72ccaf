"""One session's worker, taken on first use. It carries out orders in turn.

An order outlives its caller: to end it would take killing the worker, and with it the state that is
about to be graded. So the next order first waits for whatever is still outstanding.
"""

import asyncio
import contextlib
import time

from capd.capabilities.robot import orders
from capd.capabilities.robot.orders import Order, Reply
from capd.capabilities.robot.workers import Pool
from capd.core import errors
from capd.core.capability import Worker

_CLOSE_TIMEOUT = 5.0


class Loan:
    def __init__(self, pool: Pool, seed: int, timeout: float) -> None:
        self._pool = pool
        self._begin = Order.BEGIN + orders.NUMBER.pack(seed % (1 << 64))
        self._timeout = timeout
        self._worker: Worker | None = None
        self._crash = ""  # why the episode is lost
        self._borrowing: asyncio.Task[Reply | errors.Error] | None = None
        self._unanswered = False
        self._deadline: float | None = None  # while a caller waits for the worker
        self._alarm: asyncio.TimerHandle | None = None
        self._turn = asyncio.Lock()
        self._errands: set[asyncio.Task[None]] = set()

    @property
    def taken(self) -> bool:
        return self._worker is not None

    @property
    def in_use(self) -> bool:
        """It has a worker, or is about to, or has lost one."""
        return self.taken or self._borrowing is not None or bool(self._crash)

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
            if self._borrowing or self._unanswered:
                await self._catch_up()
            if order is Order.RESET and not (self._worker and self._worker.alive):
                self._discard()
                self._crash = ""
            if self._worker:
                return await self._exchange(self._worker, order + body)
            if order is Order.GLANCE:  # a watcher never starts one
                return b""
            if self._crash:
                raise errors.Crashed(self._crash)
            self._borrowing = asyncio.create_task(self._borrow(order + body))
            reply = await asyncio.shield(self._borrowing)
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
        if self._borrowing:
            self._borrowing.cancel()
            await asyncio.wait([self._borrowing])
            self._borrowing = None
        worker, busy = self._worker, self._unanswered
        if worker is None or busy:
            self._discard()
            return
        self._worker = None
        self._discard()
        with contextlib.ExitStack() as on_failure, contextlib.suppress(errors.Error, TimeoutError):
            on_failure.callback(worker.kill)
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                orders.body_of(await worker.request(Order.END.value))
            on_failure.pop_all()
            self._pool.give_back(worker)

    async def _catch_up(self) -> None:
        if self._borrowing:
            await asyncio.wait([self._borrowing])
        if self._worker and self._unanswered:
            with contextlib.suppress(errors.Error):
                await self._exchange(self._worker, None)

    async def _borrow(self, first_order: bytes) -> Reply | errors.Error:
        try:
            async with self._pool.turn_to_start():
                self._worker = worker = await self._pool.take()
                try:
                    await self._exchange(worker, self._begin)
                except errors.Error:
                    self._discard()
                    raise
                return await self._exchange(worker, first_order)
        except errors.Error as error:
            return error
        finally:
            self._borrowing = None

    async def _exchange(self, worker: Worker, message: bytes | None) -> Reply:
        """With no `message`, it only takes the answer that is outstanding."""
        if message is not None:
            worker.send(message)
        self._unanswered = True
        self._deadline = time.monotonic() + self._timeout
        if self._alarm is None:
            self._watch()
        try:
            reply = await worker.receive()
            self._unanswered = False
            return orders.body_of(reply)
        except errors.Crashed as error:
            if worker is self._worker:
                self._lose(str(error))
            raise errors.Crashed(self._crash or str(error)) from None
        finally:
            self._deadline = None

    def _watch(self) -> None:
        """One timer serves every order, since a timer for each would slow a step."""
        self._alarm = None
        if self._deadline is None:
            return
        if (left := self._deadline - time.monotonic()) > 0:
            self._alarm = asyncio.get_running_loop().call_later(left, self._watch)
        else:
            self._lose(
                f"The robot's backend gave no answer in {self._timeout:g} s and was killed. "
                "If it needs longer, raise Robot(timeout=)."
            )

    def _lose(self, cause: str) -> None:
        self._discard()
        self._crash = f"{cause} The episode is lost: reset() begins a new one."

    def _discard(self) -> None:
        if self._worker:
            self._worker.kill()
        if self._alarm:
            self._alarm.cancel()
        self._worker, self._alarm, self._unanswered = None, None, False
