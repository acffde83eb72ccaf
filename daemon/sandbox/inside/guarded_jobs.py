"""Jobs for a supervisor that is not PID 1, and so must be another user to be safe from signals.

Only its effective uid is the sandbox's. That lets it signal the sandbox's processes, and not the
other way round. What takes the real uid too is done in a child.
"""

import errno
import fcntl
import os
import resource
import select
import signal
import termios
from collections.abc import Callable, Mapping

from capd.daemon.sandbox.inside import linux, procfs
from capd.daemon.sandbox.inside.jobs import EVERY_SIGNAL, Jobs, find_program

_PATIENCE_MILLISECONDS = 2000  # the sandbox can stop a child before it has answered


class GuardedJobs(Jobs):
    def __init__(self, proc: int, tag_key: int, limits: Mapping[int, int]) -> None:
        super().__init__(proc, tag_key)
        self._limits = limits

    def _start(
        self, tag: int, argv: list[str], env: dict[str, str], tty: bool, sources: list[int]
    ) -> int:
        def become_program() -> None:
            for target, source in enumerate(sources):
                os.dup2(source, target)
            if tty:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            for number in EVERY_SIGNAL:
                signal.signal(number, signal.SIG_DFL)
            os.execve(find_program(argv[0], env.get("PATH", "")), argv, env)

        linux.set_lock_limit(0, tag, self._tag_key)
        return self._in_child(become_program, len(sources))

    def _set_tag(self, pid: int, tag: int) -> None:
        self._in_child(lambda: linux.set_lock_limit(pid, tag, self._tag_key))

    def _tag(self, pid: int) -> int:
        words = procfs.read(self._proc, f"{pid}/limits").partition(b"Max file locks")[2].split()
        if not words:
            raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
        return int(words[0]) if words[0].isdigit() else 0

    def _in_child(self, act: Callable[[], None], lowest_fd: int = 0) -> int:
        """Runs `act` as the sandbox's user. Returns the pid once it has ended or is a program."""
        reader, low = os.pipe()
        try:
            try:
                writer = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, lowest_fd)
            finally:
                os.close(low)
            try:
                if (pid := os.fork()) == 0:
                    self._be_child(act, writer)
            finally:
                os.close(writer)
            answer = select.poll()
            answer.register(reader, select.POLLIN)
            if answer.poll(_PATIENCE_MILLISECONDS) and (failure := os.read(reader, 1024)):
                raise OSError(failure[0], failure[1:].decode())
        finally:
            os.close(reader)
        return pid

    def _be_child(self, act: Callable[[], None], failures: int) -> None:
        try:
            signal.set_wakeup_fd(-1)
            os.setsid()
            for kind, wanted in self._limits.items():
                _, most = resource.getrlimit(kind)
                value = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
                resource.setrlimit(kind, (value, value))
            uid = os.geteuid()
            os.setresuid(uid, uid, uid)
            act()
        except OSError as error:
            os.write(failures, bytes([error.errno or errno.EIO]) + str(error.strerror).encode())
        finally:
            os._exit(126)
