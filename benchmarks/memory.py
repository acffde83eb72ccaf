"""Weighs the processes that descend from this one, in bytes. Only root may weigh capd's."""

import array
import contextlib
import mmap
import re
from pathlib import Path

import psutil

from benchmarks.results import check

_ENTRY_BYTES = 8
_PRESENT, _FRAME = 1 << 63, (1 << 55) - 1
_RESIDENT_RANGE = re.compile(r"^(\w+)-(\w+) .*\n(?:[A-Z].*\n)*?Rss: +[1-9]", re.MULTILINE)


def proportional(*, with_this_process: bool) -> int:
    """The sum of their PSS."""
    total = 0
    for process in [psutil.Process()] * with_this_process + _descendants():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def distinct_resident() -> int:
    """Each resident page once. For one process this is its RSS.

    A sum of RSS would count a fork's shared pages again, and PSS would give a discount for
    whatever libraries the client and the rest of the machine happen to have loaded.
    """
    frames: set[int] = set()
    for process in _descendants():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            frames |= _frames(Path("/proc", str(process.pid)))
    check(len(frames) > 1, "The kernel hides page numbers from a process without CAP_SYS_ADMIN.")
    return len(frames) * mmap.PAGESIZE


class Peaks:
    """How far the resident memory of the processes that now exist rises, by the kernel's marks."""

    def __init__(self) -> None:
        self._processes = [psutil.Process(), *_descendants()]
        for process in self._processes:
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the mark
        self._start = [_mark(process) for process in self._processes]

    def rises(self) -> tuple[int, int]:
        """This process's, and the sum of its descendants'."""
        this, *others = (_mark(p) - at for p, at in zip(self._processes, self._start, strict=True))
        return this, sum(max(rise, 0) for rise in others)


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _frames(process: Path) -> set[int]:
    entries = array.array("Q")
    with (process / "pagemap").open("rb", buffering=0) as pagemap:
        for bounds in _RESIDENT_RANGE.findall((process / "smaps").read_text()):
            first, end = (int(address, 16) // mmap.PAGESIZE for address in bounds)
            pagemap.seek(first * _ENTRY_BYTES)
            entries.frombytes(pagemap.read((end - first) * _ENTRY_BYTES))
    return {entry & _FRAME for entry in entries if entry & _PRESENT}


def _mark(process: psutil.Process) -> int:
    """Of one that has ended, 0."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(found[1]) << 10
    return 0
