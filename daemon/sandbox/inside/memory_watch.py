"""The memory watchdog, for a sandbox that has no cgroup."""

import contextlib
import os
import signal
from collections.abc import Callable

from capd.daemon.sandbox.inside.usage import Reading, Usage


class MemoryWatch:
    def __init__(self, use: Usage, limit: int, tell_kill: Callable[[str], None]) -> None:
        self.room = limit
        self._use = use
        self._limit = limit
        self._tell_kill = tell_kill
        self._dying: set[int] = set()

    def look(self, readings: dict[int, Reading], elsewhere: int) -> None:
        """Kills the largest processes, if they do not fit beside what is held `elsewhere`."""
        self._dying.intersection_update(readings)
        use, living = self._use, readings.keys() - self._dying
        held = {pid: use.memory_files(pid) for pid in living}
        memfds = {inode: size for sizes in held.values() for inode, size in sizes.items()}
        room = self._limit - elsewhere - sum(memfds.values())
        self.room = room - sum(readings[pid].resident for pid in living)
        if self.room >= 0:
            return
        living = {pid for pid in living if not use.borrows_memory(pid)}
        shares = dict.fromkeys(living, self._limit + 1)
        for _ in range(2):  # the share of one that ends during a count is counted in its kin too
            shares = {pid: min(share, use.share(pid, memfds)) for pid, share in shares.items()}
            self.room = room - sum(shares.values())
            if self.room >= 0:
                return
        if any(readings[pid].resident for pid in self._dying):
            return
        # What it has resident stands in for the segments that it has attached.
        weights = {pid: readings[pid].resident + sum(held[pid].values()) for pid in living}
        for pid in sorted(living, key=weights.__getitem__, reverse=True):
            self._tell_kill(use.name(pid))
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
            self._dying.add(pid)
            self.room += weights[pid]
            if self.room >= 0:
                break
        self.room = 0
