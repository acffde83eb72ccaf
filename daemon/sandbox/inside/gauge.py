"""A supervisor's watch on its sandbox's limits. Without a cgroup, it is also the memory watchdog.

It runs between the daemon's requests, more often the nearer the limit and the busier the sandbox,
and never while the sandbox has no process.
"""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from capd.daemon.sandbox.inside.memory_use import MemoryUse, Reading

_FASTEST_GROWTH = 4 << 30  # bytes a second
_SOONEST, _RELAXED, _LATEST_WHEN_TIGHT, _LATEST = 0.01, 0.25, 1.0, 4.0
_REST = 10  # times as long as a look took
_NEVER = float("inf")


class Bounds(NamedTuple):
    memory: int
    processes: int
    """0 where they are not limited."""


class Gauge:
    def __init__(self, tell: Callable[[str, str], None]) -> None:
        """`tell` takes a limit that was reached, and the program that was killed for it."""
        self._tell = tell
        self._kills: int | None = None
        self._kills_told = 0
        self._reached: set[str] = set()
        self._dying: set[int] = set()
        self._room = 0
        self._progress = 0
        self._stirred = 0.0
        self._due = _NEVER

    def limit(self, bounds: Bounds, cgroup: list[int]) -> None:
        """`cgroup` is empty, or the file to join one by and the file that counts its kills."""
        self._bounds, self._room = bounds, bounds.memory
        if cgroup:
            os.write(cgroup[0], b"0")
            self._kills = os.dup(cgroup[1])

    def watch(self, proc: int, pids: Callable[[], list[int]], disk: int | None) -> None:
        """With a `disk`, which is in memory, it also has System V objects of its own."""
        self._proc, self._use, self._pids, self._disk = proc, MemoryUse(proc), pids, disk

    def adopt(self, pid: int) -> None:
        """Has the kernel pick this new process, or its children, before the supervisor."""
        with contextlib.suppress(OSError):
            fd = os.open(f"{pid}/oom_score_adj", os.O_WRONLY, dir_fd=self._proc)
            try:
                os.write(fd, b"1000")
            finally:
                os.close(fd)
        self.stir()

    def stir(self) -> None:
        """A command begins."""
        self._stirred = time.monotonic()
        self._due = min(self._due, self._stirred + self._pause(0))

    def keep_watch(self) -> float | None:
        """Looks if it is time to. Returns the milliseconds until the next look, if there is one."""
        if self._due == _NEVER:
            return None
        if time.monotonic() >= self._due:
            self.check_limits()
        return None if self._due == _NEVER else 1000 * max(0, self._due - time.monotonic())

    def check_limits(self) -> None:
        began = time.process_time()
        readings = {pid: self._use.reading(pid) for pid in self._pids()}
        files = 0 if self._disk is None else self._check_disk(self._disk)
        if most := self._bounds.processes:
            # Whoever was refused one has often ended since, and so may its shell.
            count = sum(reading.threads for reading in readings.values())
            self._mark("processes", count >= most - min(2, most // 16))
        if self._kills is None:
            self._guard_memory(readings, files)
        else:
            kills = int(os.pread(self._kills, 512, 0).partition(b"oom_kill ")[2].split()[0])
            if kills > self._kills_told:
                self._kills_told = kills
                self._tell("memory", "")
        now, progress = time.monotonic(), sum(reading.progress for reading in readings.values())
        if progress != self._progress:
            self._progress, self._stirred = progress, now
        rest = _REST * (time.process_time() - began)
        self._due = now + max(self._pause(now - self._stirred), rest) if readings else _NEVER

    def _pause(self, idle_for: float) -> float:
        if self._kills is not None:
            return min(max(_RELAXED, idle_for), _LATEST)
        calm = min(idle_for / 8, _LATEST_WHEN_TIGHT)
        return min(max(_SOONEST, self._room / _FASTEST_GROWTH, calm), _LATEST)

    def _mark(self, limit: str, reached: bool) -> None:
        if not reached:
            self._reached.discard(limit)
        elif limit not in self._reached:
            self._reached.add(limit)
            self._tell(limit, "")

    def _check_disk(self, fd: int) -> int:
        """Returns what its files take."""
        disk = os.fstatvfs(fd)
        self._mark("disk", not disk.f_bavail or not disk.f_favail)
        return (disk.f_blocks - disk.f_bfree) * disk.f_frsize

    def _guard_memory(self, readings: dict[int, Reading], files: int) -> None:
        self._dying.intersection_update(readings)
        use, living = self._use, readings.keys() - self._dying
        held = {pid: use.memory_files(pid) for pid in living}
        memfds = {inode: size for sizes in held.values() for inode, size in sizes.items()}
        room = self._bounds.memory - files - sum(memfds.values())
        if self._disk is not None:
            room -= use.segments()
        self._room = room - sum(readings[pid].resident for pid in living)
        if self._room >= 0:
            return
        shares = {pid: use.share(pid, memfds) for pid in living}
        self._room = room - sum(shares.values())
        if self._room >= 0 or self._dying_hold_memory(readings):
            return
        # What it has resident stands in for the segments that it has attached.
        weights = {pid: readings[pid].resident + sum(held[pid].values()) for pid in living}
        for pid in sorted(living, key=weights.__getitem__, reverse=True):
            self._tell("memory", use.name(pid))
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
            self._dying.add(pid)
            self._room += weights[pid]
            if self._room >= 0:
                break
        self._room = 0

    def _dying_hold_memory(self, readings: dict[int, Reading]) -> bool:
        return any(readings[pid].resident for pid in self._dying)
