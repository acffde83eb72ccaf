"""One worker process that serves many sessions at once, for work that needs a heavy library.

It starts on first use and leaves when it is idle, so the daemon never imports that library. Each
order comes with a socket of its own, the line, and goes on until its handler returns.
"""

import asyncio
import contextlib
import logging
import os
import pickle
import socket
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from capd.core import blame, errors, frames
from capd.core.capability import Worker

Handler: TypeAlias = Callable[..., Coroutine[Any, Any, None]]
"""Takes the order, its line, and any other sockets that came with it."""

_IDLE_SECONDS = 60.0
_ORDER_BYTES = 1 << 16
_log = logging.getLogger("capd")


class SharedWorker:
    """The daemon's end. `start` forks a worker that calls `take_orders`."""

    def __init__(self, name: str, start: Callable[[], Awaitable[Worker]], path: Path) -> None:
        """`path` is for a socket, in a private folder."""
        self._name = name
        self._start = start
        self._path = path
        self._orders: socket.socket | None = None
        self._turn = asyncio.Lock()

    async def send(self, order: object, *others: socket.socket) -> socket.socket:
        """Gives the worker an order, and returns its line."""
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as on_failure, theirs:
            on_failure.enter_context(ours).setblocking(False)
            await self._deliver(pickle.dumps(order), [one.fileno() for one in (theirs, *others)])
            on_failure.pop_all()
        return ours

    async def hear(self, line: socket.socket) -> Any:
        """What the handler gave to `answer`. An error is raised."""
        data = bytearray()
        with contextlib.suppress(OSError):
            while more := await asyncio.get_running_loop().sock_recv(line, 1 << 20):
                data += more
        try:
            outcome = pickle.loads(data)
        except (EOFError, pickle.UnpicklingError):
            raise errors.Crashed(f"The process that serves {self._name} has died.") from None
        if isinstance(outcome, errors.Error):
            raise outcome
        return outcome

    async def ask(self, order: object) -> Any:
        with await self.send(order) as line:
            return await self.hear(line)

    async def _deliver(self, order: bytes, fds: list[int]) -> None:
        if len(order) > _ORDER_BYTES:
            raise errors.LimitExceeded(f"The request for {self._name} is too long.")
        async with self._turn:
            for _ in range(2):
                self._orders = self._orders or await self._connect()
                try:
                    socket.send_fds(self._orders, [order], fds)
                    return
                except BlockingIOError:
                    raise errors.LimitExceeded(
                        f"Too many requests are waiting for {self._name}. Try again."
                    ) from None
                except OSError:  # it has left, or died
                    self._orders.close()
                    self._orders = None
        raise errors.Crashed(f"The process that serves {self._name} has died.")

    async def _connect(self) -> socket.socket:
        worker = await self._start()
        await worker.request(os.fsencode(self._path))
        orders = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        orders.setblocking(False)
        with _short(self._path) as address:
            orders.connect(address)
        return orders


def take_orders(daemon: socket.socket, handler: Handler) -> None:
    """The worker's life."""
    import uvloop

    path = Path(os.fsdecode(frames.receive(daemon) or b""))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, _short(path) as address:
        path.unlink(missing_ok=True)
        listener.bind(address)
        listener.listen()
        frames.send(daemon, b"")
        orders, _ = listener.accept()
    uvloop.run(_serve(orders, handler))


async def answer(line: socket.socket, work: Awaitable[object]) -> bool:
    """Sends the daemon what `work` returns or raises, and says whether it succeeded."""
    try:
        outcome = await work
    except errors.Error as error:
        outcome = errors.from_kind(errors.kind_of(error), str(error))
    except Exception as error:
        outcome = errors.InternalError(blame.describe(error))
    with contextlib.suppress(OSError):
        await asyncio.get_running_loop().sock_sendall(line, pickle.dumps(outcome))
        line.shutdown(socket.SHUT_WR)
    return not isinstance(outcome, errors.Error)


async def _serve(orders: socket.socket, handler: Handler) -> None:
    loop = asyncio.get_running_loop()
    running: set[asyncio.Task[None]] = set()
    arrived = asyncio.Event()
    orders.setblocking(False)
    loop.add_reader(orders, arrived.set)
    while True:
        try:
            await asyncio.wait_for(arrived.wait(), _IDLE_SECONDS)
            arrived.clear()
            order, fds, _, _ = socket.recv_fds(orders, _ORDER_BYTES, 4)
        except TimeoutError:
            if not running:  # orders sent so far are still read, and the next one is refused
                orders.shutdown(socket.SHUT_RD)
            continue
        except BlockingIOError:
            continue
        if not order:
            break
        task = asyncio.create_task(_handle(handler, order, fds))
        running.add(task)
        task.add_done_callback(running.discard)
    loop.remove_reader(orders)
    await asyncio.gather(*running)


async def _handle(handler: Handler, order: bytes, fds: list[int]) -> None:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(fileno=fd)) for fd in fds]
        for one in sockets:
            one.setblocking(False)
        try:
            await handler(pickle.loads(order), *sockets)
        except Exception:
            _log.exception("A worker failed to serve a request.")


@contextlib.contextmanager
def _short(path: Path) -> Iterator[str]:
    """A name for `path` that fits in a socket's address, however deep its folder is."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
