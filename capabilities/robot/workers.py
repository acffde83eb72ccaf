"""A pool of warm worker processes."""

import asyncio
import contextlib
import functools
import os
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from capd.core.capability import Host, Worker
from capd.core.idle_workers import IdleWorkers

if TYPE_CHECKING:
    from capd.capabilities.robot.capability import Robot

_MAX_IDLE = 16
_IDLE_SECONDS = 60.0
_START_TURN_SECONDS = 3.0


class Pool:
    """Keeps workers between sessions, as loading a simulator takes far longer than a reset."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._idle = IdleWorkers(_IDLE_SECONDS, _MAX_IDLE)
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
        work = functools.partial(_work, self._host.folder)
        return self._idle.take() or await self._host.start_worker("the robot's simulator", work)

    def give_back(self, worker: Worker) -> None:
        self._idle.give_back(worker)

    def close(self) -> None:
        self._idle.close()


def _work(folder: Path, robot: "Robot", connection: socket.socket) -> None:
    from capd.capabilities.robot.runner import answer_orders  # keeps NumPy out of the daemon

    os.chdir(folder)  # where an author's relative paths start
    # Sessions run side by side, and Mesa's threads would cost each frame a third more CPU time.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    answer_orders(robot._backend, robot._clock, robot._safety, connection)
