"""What a sandbox's processes hold and do, as well as /proc can tell without a cgroup."""

import contextlib
import os
import re
from typing import NamedTuple

from capd.daemon.sandbox.inside import procfs

_HAS_NOT_RUN_A_PROGRAM = 0x40  # PF_FORKNOEXEC
_PAGE = os.sysconf("SC_PAGE_SIZE")
_SHARE = re.compile(rb"^(?:Pss_Anon|SwapPss): *(\d+)", re.MULTILINE)
_WHOLE = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
_NAMELESS = re.compile(
    rb"^\S+ ...s \S+ \S+ (\d+) +/(?:dev/zero|memfd:.*) \(deleted\)\n(?:.*\n)*?Pss: *(\d+)",
    re.MULTILINE,
)


class Reading(NamedTuple):
    """One process."""

    threads: int
    resident: int
    """With what it shares, so it is too high."""
    progress: int
    """Changes when the process does any work."""
    wants_processor: bool


class Usage:
    def __init__(self, proc: int) -> None:
        self._proc = proc

    def reading(self, pid: int) -> Reading:
        fields = procfs.status(self._proc, pid)
        if len(fields) < 22:
            return Reading(0, 0, 0, False)
        faults, user, system, threads, pages = (int(fields[at]) for at in (7, 11, 12, 17, 21))
        if not pages and threads > 1:  # its first thread has ended, and the others go on
            pages = int((self._read(f"{self._place(pid)}/statm") or b"0 0").split()[1])
        return Reading(threads, pages * _PAGE, pid + faults + user + system, fields[0] == b"R")

    def borrows_memory(self, pid: int) -> bool:
        """After a vfork, and until it runs a program, all of its parent's shows as its own."""
        fields = procfs.status(self._proc, pid)
        if len(fields) < 22 or not int(fields[6]) & _HAS_NOT_RUN_A_PROGRAM:
            return False
        before, own, after = (
            self._read(f"{one}/statm") for one in (int(fields[1]), pid, int(fields[1]))
        )
        return own in (before, after)

    def written(self, pid: int) -> int:
        """Bytes, to anywhere, with those of the children that it has waited for."""
        return int((self._read(f"{pid}/io").split() or [b"0"] * 4)[3])

    def memory_files(self, pid: int) -> dict[int, int]:
        """The sizes of the memfds that it has open, by inode."""
        sizes = {}
        with contextlib.suppress(OSError):
            folder = os.open(f"{pid}/fd", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
            try:
                for name in os.listdir(folder):
                    with contextlib.suppress(OSError):
                        if os.readlink(name, dir_fd=folder).startswith("/memfd:"):
                            info = os.stat(name, dir_fd=folder)
                            sizes[info.st_ino] = info.st_blocks * 512
            finally:
                os.close(folder)
        return sizes

    def share(self, pid: int, counted: dict[int, int]) -> int:
        """Its part of the memory that no named file, and none of the `counted` memfds, holds."""
        place = self._place(pid)
        totals = self._read(f"{place}/smaps_rollup")
        if not totals:  # it has made itself unreadable
            return 1024 * sum(map(int, _WHOLE.findall(self._read(f"{place}/status"))))
        size = sum(map(int, _SHARE.findall(totals)))
        if not re.search(rb"Pss_Shmem: *0 ", totals):
            mappings = _NAMELESS.findall(self._read(f"{place}/smaps"))
            size += sum(int(part) for inode, part in mappings if int(inode) not in counted)
        return 1024 * size

    def segments(self) -> int:
        """What System V shared memory takes."""
        rows = self._read("sysvipc/shm").splitlines()[1:]
        return sum(int(size) for row in rows for size in row.split()[14:16])

    def name(self, pid: int) -> str:
        return self._read(f"{pid}/comm").decode(errors="replace").strip()

    def _read(self, name: str) -> bytes:
        return procfs.read(self._proc, name)

    def _place(self, pid: int) -> str:
        """A thread of it that still has its memory."""
        if not self._read(f"{pid}/statm").startswith(b"0 "):
            return str(pid)
        with contextlib.suppress(OSError, IndexError):
            folder = os.open(f"{pid}/task", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
            try:
                return f"{pid}/task/{os.listdir(folder)[-1]}"
            finally:
                os.close(folder)
        return str(pid)
