"""Workers that wait between uses, since a warm one is quicker than a new one."""

import asyncio
import math

from capd.core.capability import Worker


class IdleWorkers:
    def __init__(self, seconds: float, most: float = math.inf) -> None:
        """A worker is killed after `seconds` without a use, or at once if `most` wait already."""
        self._seconds = seconds
        self._most = most
        self._expiries: dict[Worker, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._expiries)

    def take(self) -> Worker | None:
        """The one that was used last, so that the others can expire."""
        while self._expiries:
            worker, expiry = self._expiries.popitem()
            expiry.cancel()
            if worker.alive:
                return worker
        return None

    def give_back(self, worker: Worker) -> None:
        if len(self) < self._most:
            loop = asyncio.get_running_loop()
            self._expiries[worker] = loop.call_later(self._seconds, self._evict, worker)
        else:
            worker.kill()

    def close(self) -> None:
        """Also kills those that are given back later."""
        self._most = 0
        for worker in list(self._expiries):
            self._evict(worker)

    def _evict(self, worker: Worker) -> None:
        self._expiries.pop(worker).cancel()
        worker.kill()
