"""Holds a sandbox's processes still while its files are copied. For PID 1 of a namespace."""

import contextlib
import os
import signal
import time

from capd.daemon.sandbox.inside import procfs

_STILL = (b"T", b"t", b"Z", b"X", b"")
_PATIENCE_SECONDS = 1.0  # one that waits in the kernel, as after vfork, stops when it comes out


class Pause:
    def __init__(self, proc: int) -> None:
        self._proc = proc
        self._stopped_before: set[int] = set()

    def pause(self) -> None:
        if not (pids := self._pids()):
            return
        self._stopped_before = {pid for pid in pids if self._state(pid) == b"T"}
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGSTOP)  # no fork slips past a signal to all
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for pid in self._pids():
            while self._state(pid) not in _STILL and time.monotonic() < deadline:
                time.sleep(0.0002)

    def resume(self) -> None:
        # Children go first, or a shell would see its job stopped and give up waiting for it.
        for pid in sorted(set(self._pids()) - self._stopped_before, reverse=True):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)

    def _pids(self) -> list[int]:
        return [pid for pid in procfs.pids(self._proc) if pid != 1]

    def _state(self, pid: int) -> bytes:
        return b"".join(procfs.status(self._proc, pid)[:1])
