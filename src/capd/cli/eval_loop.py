"""An event loop for an eval, which a signal stops in good order and no agent can keep alive."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 0.5  # a wrapper such as make or timeout passes on a signal that we got as well
_STOP_SECONDS = 20.0
_LEFTOVER_SECONDS = 1.0


@dataclass
class Ending:
    status: int = 0
    """128 plus the signal's number, if one came. The block sets it to the process's status."""


@contextlib.contextmanager
def run_until_signal(work: Coroutine[Any, Any, None]) -> Iterator[Ending]:
    """Runs `work` and then the block. A first signal cancels `work`, and a second one exits."""
    ending = Ending()
    loop = asyncio.new_event_loop()
    pool = ThreadPoolExecutor(thread_name_prefix="capd-agent")
    loop.set_default_executor(pool)
    task = loop.create_task(work)
    first_signal = 0.0

    def abandon() -> None:
        # Every finished episode is on the disk, and a launched daemon ends with this process.
        with contextlib.suppress(OSError):
            os.write(2, b"Stopped at once. To resume, run the same command with its --out.\n")
        os._exit(ending.status)

    deadline = threading.Timer(_STOP_SECONDS, abandon)
    deadline.daemon = True

    def on_signal(number: int, frame: object) -> None:
        nonlocal first_signal
        if not ending.status:
            ending.status, first_signal = 128 + number, time.monotonic()
            deadline.start()
            loop.call_soon_threadsafe(task.cancel)
        elif time.monotonic() - first_signal > _ECHO_SECONDS:
            abandon()

    # Not the loop's handlers, which never run while an agent blocks it.
    heeded = [n for n in _SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, on_signal) for number in heeded}
    ticker = loop.create_task(_tick())
    try:
        with contextlib.suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
    finally:
        ticker.cancel()
        leftovers = _cancel_the_rest(loop)
        deadline.cancel()
        for number, handler in previous.items():
            signal.signal(number, handler)
        loop.close()
    yield ending
    if leftovers or _threads_linger():
        sys.stdout.flush()
        print("Leaving behind work of the agent's that did not stop.", file=sys.stderr, flush=True)
        os._exit(ending.status)


def status_of(work: Coroutine[Any, Any, int]) -> int:
    """Runs `work` for its exit status. A signal cancels it, so nothing half written is left."""
    statuses: list[int] = []

    async def noting() -> None:
        statuses.append(await work)

    with run_until_signal(noting()) as ending:
        ending.status = ending.status or statuses[0]
        return ending.status


async def _tick() -> None:
    """A signal that another thread caught is handled only once this one wakes."""
    while True:
        await asyncio.sleep(0.2)


def _cancel_the_rest(loop: asyncio.AbstractEventLoop) -> set[asyncio.Task[Any]]:
    """As `asyncio.run` does, but without waiting for ever. Returns the tasks that would not end."""
    tasks = asyncio.all_tasks(loop)
    for task in tasks:
        task.cancel()
    tasks.add(loop.create_task(loop.shutdown_asyncgens()))
    return loop.run_until_complete(asyncio.wait(tasks, timeout=_LEFTOVER_SECONDS))[1]


def _threads_linger() -> bool:
    """Whether one of the loop's threads is still busy, which the interpreter would wait for."""
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("capd-agent")]
    give_up = time.monotonic() + _LEFTOVER_SECONDS
    for thread in threads:
        thread.join(max(give_up - time.monotonic(), 0))
    return any(thread.is_alive() for thread in threads)
