"""A supervisor's watch on its sandbox's limits: what has been reached, and when to look again.

It runs between the daemon's requests, more often the nearer the limit and the busier the sandbox,
and never while the sandbox has no process.
"""

import contextlib
import functools
import os
import time
from collections.abc import Callable
from typing import NamedTuple

from capd.daemon.sandbox.inside import procfs
from capd.daemon.sandbox.inside.disk_watch import DiskWatch
from capd.daemon.sandbox.inside.memory_watch import MemoryWatch
from capd.daemon.sandbox.inside.usage import Reading, Usage

_FASTEST_GROWTH = 4 << 30  # bytes a second
_SOONEST, _RELAXED, _LATEST_WHEN_TIGHT, _LATEST = 0.01, 0.25, 1.0, 4.0
_REST = 10  # times as long as a look took
_SOONEST_FOR_FILES = 0.05
_CROWD = max(16, 2 * (os.cpu_count() or 1))  # of processes that want a processor at once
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
        self._disk_watch: DiskWatch | None = None
        self._progress = 0
        self._stirred = 0.0
        self._due = _NEVER

    def limit(self, bounds: Bounds, cgroup: list[int]) -> None:
        """`cgroup` is empty, or the file to join one by and the file that counts its kills."""
        self._bounds = bounds
        if cgroup:
            os.write(cgroup[0], b"0")
            self._kills = os.dup(cgroup[1])

    def watch(self, proc: int, pids: Callable[[], list[int]], disk: int | None) -> None:
        """With a `disk`, which is in memory, it also has System V objects of its own."""
        self._proc, self._use, self._pids, self._disk = proc, Usage(proc), pids, disk

    def watch_files(self, disk_watch: DiskWatch) -> None:
        """For a sandbox with no disk of its own."""
        self._disk_watch = disk_watch

    @functools.cached_property
    def _memory_watch(self) -> MemoryWatch:
        return MemoryWatch(self._use, self._bounds.memory, functools.partial(self._tell, "memory"))

    def adopt(self, pid: int) -> None:
        """Has the kernel pick this new process, or its children, before the supervisor."""
        self._expose(pid)
        if (
            self._kills is not None
            and self._disk is not None
            and procfs.newest_pid(self._proc) != pid
        ):
            for other in self._pids():  # it may have forked already
                if other > pid:
                    self._expose(other)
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
            segments = 0 if self._disk is None else self._use.segments()
            self._memory_watch.look(readings, files + segments)
        else:
            kills = int(os.pread(self._kills, 512, 0).partition(b"oom_kill ")[2].split()[0])
            for _ in range(kills - self._kills_told):  # the daemon counts them
                self._tell("memory", "")
            self._kills_told = kills
        _calm_crowd(readings)
        now, progress = time.monotonic(), sum(reading.progress for reading in readings.values())
        if progress != self._progress:
            self._progress, self._stirred = progress, now
        rest = _REST * (time.process_time() - began)
        if self._disk_watch:  # which takes its own rests
            self._mark("disk", self._disk_watch.is_full())
            self._disk_watch.enforce(self._use, readings, functools.partial(self._tell, "disk"))
        self._due = now + max(self._pause(now - self._stirred), rest) if readings else _NEVER

    def _pause(self, idle_for: float) -> float:
        calm = min(idle_for / 8, _LATEST_WHEN_TIGHT)
        if self._kills is None:
            pause = max(_SOONEST, self._memory_watch.room / _FASTEST_GROWTH, calm)
        else:
            pause = max(_RELAXED, idle_for)
        if files := self._disk_watch:
            pause = min(pause, max(_SOONEST_FOR_FILES, files.room / _FASTEST_GROWTH, calm))
        return min(pause, _LATEST)

    def _expose(self, pid: int) -> None:
        with contextlib.suppress(OSError):
            fd = os.open(f"{pid}/oom_score_adj", os.O_WRONLY, dir_fd=self._proc)
            try:
                os.write(fd, b"1000")
            finally:
                os.close(fd)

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


def _calm_crowd(readings: dict[int, Reading]) -> None:
    """The kernel shares processors out by process, so a fork bomb would starve the daemon."""
    crowd = [pid for pid, reading in readings.items() if reading.wants_processor]
    if len(crowd) > _CROWD:
        for pid in crowd:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, pid, 19)
