"""The disk watchdog, for a sandbox whose files lie on the host's file systems.

No write can be refused for the sum of its files. So they are added up, and whoever goes on adding
to them past the limit is killed.
"""

import contextlib
import os
import signal
import stat
import time
from collections.abc import Callable, Sequence

from capd.daemon.sandbox.inside.usage import Reading, Usage

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_LEAST_BYTES = 4096  # of a file, so that empty ones count
_SLACK_BYTES = 1 << 20
_MAX_DEPTH = 200
_CHEAP_SECONDS = 0.002
_REST = 10  # times as long as a costly count took
_STRIKES = 3


class DiskWatch:
    def __init__(self, folders: Sequence[int], owner: int, limit: int) -> None:
        """Counts what `owner` has in `folders`, beyond what is there now."""
        self.room = self._counted_room = limit
        self._folders = folders
        self._owner = owner
        self._free = self._free_space()
        self._most = self._count() + limit
        self._mark: int | None = None  # the room when it was found full, or last enforced
        self._written: dict[int, int] = {}  # by each process, until then
        self._readings: dict[int, Reading] = {}
        self._strikes = 0

    def is_full(self) -> bool:
        """Large trees are counted only when their file systems have grown by enough."""
        before, self._free = self._free, self._free_space()
        self.room -= sum(max(0, before[device] - free) for device, free in self._free.items())
        if self._cost < _CHEAP_SECONDS or (self.room <= 0 and time.monotonic() >= self._rested):
            self.room = self._counted_room = self._most - self._count()
        return self._counted_room <= 0

    def enforce(
        self, use: Usage, readings: dict[int, Reading], tell_kill: Callable[[str], None]
    ) -> None:
        room = self._counted_room
        if room > 0:
            self._mark, self._strikes = None, 0
            return
        if self._mark is not None and self._mark - room < _SLACK_BYTES:
            self._mark = max(self._mark, room)
            return
        written = {pid: use.written(pid) for pid in readings}
        if self._mark is not None:
            for pid in self._culprits(written, readings, self._mark - room):
                tell_kill(use.name(pid))
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
        self._mark, self._written, self._readings = room, written, readings

    def _culprits(
        self, written: dict[int, int], readings: dict[int, Reading], growth: int
    ) -> list[int]:
        since = {pid: total - self._written.get(pid, 0) for pid, total in written.items()}
        self._strikes += 1
        if self._strikes > _STRIKES:  # they are many, or allocate without writing
            self._strikes = 0
            return [pid for pid, reading in readings.items() if reading != self._readings.get(pid)]
        return [pid for pid, size in since.items() if 4 * size >= growth]

    def _free_space(self) -> dict[int, int]:
        disks = {os.fstat(fd).st_dev: os.fstatvfs(fd) for fd in self._folders}
        return {key: d.f_bfree * d.f_frsize + d.f_ffree * _LEAST_BYTES for key, d in disks.items()}

    def _count(self) -> int:
        began, linked = time.process_time(), set[tuple[int, int]]()
        size = sum(self._size(".", folder, linked, 0) for folder in self._folders)
        self._cost = time.process_time() - began
        self._rested = time.monotonic() + _REST * self._cost
        return size

    def _size(self, name: str, parent: int, linked: set[tuple[int, int]], depth: int) -> int:
        size = 0
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            folder = os.open(name, _FOLDER, dir_fd=parent)
            opened.callback(os.close, folder)
            for entry in os.listdir(folder):
                with contextlib.suppress(OSError):
                    info = os.lstat(entry, dir_fd=folder)
                    if info.st_uid != self._owner or (info.st_dev, info.st_ino) in linked:
                        continue
                    size += max(_LEAST_BYTES, info.st_blocks * 512)
                    if not stat.S_ISDIR(info.st_mode):
                        if info.st_nlink > 1:
                            linked.add((info.st_dev, info.st_ino))
                    elif depth < _MAX_DEPTH:
                        size += self._size(entry, folder, linked, depth + 1)
        return size
