"""Starts programs, and finds their descendants again without cgroups.

Each process carries a tag as its RLIMIT_LOCKS, which Linux does not enforce. It is inherited
through setsid, double forks and `env -i`, and the system call filter lets nobody else change it.
"""

import contextlib
import errno
import fcntl
import os
import resource
import signal
import time
from collections.abc import Callable, Iterator

from capd.daemon.sandbox.inside import linux, procfs

# A tag is the number of the start, then of the job within it, then a bit for the agent's.
_AGENT = 1
_JOB_SHIFT = 1
_START_SHIFT = 32
EVERY_SIGNAL = frozenset(signal.valid_signals()) - {signal.SIGKILL, signal.SIGSTOP}
_CALM_SCANS = 4
_ANY_KIND_OF_CHILD = 0x40000000  # __WALL


class Jobs:
    def __init__(self, proc: int, tag_key: int) -> None:
        self._proc = proc
        self._tag_key = tag_key
        self._pid = os.getpid()
        self._running: dict[int, int] = {}  # the start's number for each child's pid

    def spawn(
        self,
        start: int,
        argv: list[str],
        env: dict[str, str],
        agent: bool,
        tty: bool,
        fds: list[int],
    ) -> int:
        """Starts a program in the current folder."""
        sources: list[int] = []
        try:
            sources.extend(fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(fds)) for fd in fds)
            pid = self._start(start << _START_SHIFT | agent, argv, env, tty, sources)
        finally:
            for source in sources:
                os.close(source)
        self._running[pid] = start
        return pid

    def reap(self) -> Iterator[tuple[int, int]]:
        """The number and exit code of each start that has ended. Orphans are reaped on the way."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if pid in self._running:
                code = os.waitstatus_to_exitcode(status)
                yield self._running.pop(pid), code if code >= 0 else 128 - code

    def signal_group(self, start: int, pid: int, number: int) -> None:
        def in_group(other: int) -> bool:
            with contextlib.suppress(OSError):
                return os.getpgid(other) == pid and self._tag(other) >> _START_SHIFT == start
            return False

        # Once the leader is reaped, its id may have passed to a stranger.
        if self._running.get(pid) == start or any(map(in_group, self._descendants())):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, number)

    def start_job(self, start: int, pid: int, job: int) -> None:
        if self._running.get(pid) == start:
            tag = start << _START_SHIFT | job << _JOB_SHIFT | self._tag(pid) & _AGENT
            self._set_tag(pid, tag)

    def kill_start(self, start: int) -> None:
        self._kill(lambda _, tag: tag >> _START_SHIFT == start)

    def kill_job(self, start: int, leader: int, job: int) -> None:
        wanted = start << _START_SHIFT | job << _JOB_SHIFT
        self._kill(lambda pid, tag: tag & ~_AGENT == wanted and pid != leader)

    def kill_agent(self) -> None:
        self._kill(lambda _, tag: bool(tag & _AGENT))

    def kill_all(self) -> None:
        self._kill(lambda _pid, _tag: True)

    def pids(self) -> list[int]:
        return self._descendants() if _has_children() else []

    def _start(
        self, tag: int, argv: list[str], env: dict[str, str], tty: bool, sources: list[int]
    ) -> int:
        self._set_tag(0, tag)
        actions: list[tuple[int, int, int] | tuple[int, int, str, int, int]] = [
            (os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(sources)
        ]
        if tty:  # a session's leader takes the first terminal that it opens
            actions[0] = (os.POSIX_SPAWN_OPEN, 0, f"/proc/self/fd/{sources[0]}", os.O_RDWR, 0)
        return os.posix_spawn(
            find_program(argv[0], env.get("PATH", "")),
            argv,
            env,
            file_actions=actions,
            setsid=True,
            setsigmask=(),
            setsigdef=EVERY_SIGNAL,
        )

    def _set_tag(self, pid: int, tag: int) -> None:
        linux.set_lock_limit(pid, tag, self._tag_key)

    def _tag(self, pid: int) -> int:
        return resource.prlimit(pid, linux.RLIMIT_LOCKS)[0]

    def _kill(self, chosen: Callable[[int, int], bool]) -> None:
        """Returns when none of the chosen is alive.

        Nothing is reaped meanwhile. So a process that forks and exits in a loop leaves a trail
        that shows the scan is not done, and the trail uses up the process limit.
        """
        dead: set[int] = set()
        calm = 0
        while calm < _CALM_SCANS and _has_children():
            newest = procfs.newest_pid(self._proc)
            found = []
            for pid in sorted(set(self._descendants()) - dead, reverse=True):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    if chosen(pid, self._tag(pid)):
                        found.append(pid)
                        os.kill(pid, signal.SIGSTOP)
            for pid in found:  # all are stopped first, so that none acts on another's death
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            if not found and newest == procfs.newest_pid(self._proc):
                return
            calm = 0 if found else calm + 1
            dead.update(filter(self._has_ended, found))
            if not dead.issuperset(found):
                time.sleep(0.0005)

    def _descendants(self) -> list[int]:
        pids = procfs.pids(self._proc)
        if self._pid == 1:
            return [pid for pid in pids if pid != 1]
        children: dict[int, list[int]] = {}
        for pid in pids:
            if status := procfs.status(self._proc, pid):
                children.setdefault(int(status[1]), []).append(pid)
        found = children.pop(self._pid, [])
        for pid in found:
            found.extend(children.pop(pid, ()))
        return found

    def _has_ended(self, pid: int) -> bool:
        status = procfs.status(self._proc, pid)
        return not status or (status[0] in b"ZX" and int(status[17]) <= 1)  # 17: its threads


def _has_children() -> bool:
    """Orphans come to the supervisor, so with no child it has no descendant."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | _ANY_KIND_OF_CHILD)
    except ChildProcessError:
        return False
    return True


def find_program(name: str, search_path: str) -> str:
    if "/" in name:
        return name
    unusable = None
    for folder in search_path.split(":"):
        path = f"{folder or '.'}/{name}"
        if os.path.isfile(path):
            if os.access(path, os.X_OK):
                return path
            unusable = unusable or path
    if unusable is None:
        raise OSError(errno.ENOENT, "command not found")
    return unusable
