"""A sandbox's first process. It serves the daemon's calls, and ends when the daemon hangs up."""

import contextlib
import errno
import fcntl
import os
import select
import signal
import socket
from collections.abc import Callable
from typing import Any

from capd.daemon.sandbox.inside import disk, wire, world
from capd.daemon.sandbox.inside.copying import copy_contents
from capd.daemon.sandbox.inside.files import Files
from capd.daemon.sandbox.inside.gauge import Bounds, Gauge
from capd.daemon.sandbox.inside.jobs import Jobs
from capd.daemon.sandbox.inside.pausing import Pause
from capd.daemon.sandbox.inside.plain import Plain
from capd.daemon.sandbox.inside.plan import WORKSPACE, Plan, unfurnished

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_TIOCSPTLCK = 0x40045431
_TIOCGPTPEER = 0x5441


class Supervisor:
    def __init__(self, daemon: socket.socket, tag_key: int, cache: int | None) -> None:
        self._daemon = daemon
        self._tag_key = tag_key
        self._plan: Plan | None = None
        self._cache = cache
        self._plain: Plain | None = None
        self._given: list[int] = []  # the descriptors that came with the current request
        self._namespaces: list[int] = []
        self._gauge = Gauge(self._tell_limit)
        # A call returns a value, or else descriptors, which the daemon then owns.
        self._calls: dict[str, Callable[..., Any]] = {
            "fill_workspace": lambda: copy_contents(self._given[0], self._changes),
            "fill_files": self._fill_files,
            "store_files": lambda user: disk.store(self._given[0], self._given[1], user),
            "share_workspace": lambda: world.share_workspace(self._given[0]),
            "limit": lambda bounds: self._gauge.limit(Bounds(*bounds), self._given),
            "check_limits": self._gauge.check_limits,
            "finish": self._finish,
            "spawn": self._spawn,
            "start_job": self._start_job,
        }
        self._opening_calls: dict[str, Callable[..., list[int]]] = {
            "begin": self._begin,
            "begin_unisolated": self._begin_unisolated,
            "open_changes": lambda: [os.dup(self._changes)],
            "open_files": lambda: [os.dup(self._written)],
            "keep_files": lambda *arguments: [disk.keep(self._given[0], *arguments)],
            "open_namespaces": lambda: [os.dup(fd) for fd in self._namespaces],
            "open_pty": self._open_pty,
            "open_socket": lambda family, port=None: [socket.socket(family).detach()],
        }

    def run(self) -> None:
        child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        events = select.poll()
        events.register(self._daemon, select.POLLIN)
        events.register(child_ended, select.POLLIN)
        try:
            while True:
                for fd, _ in events.poll(self._gauge.keep_watch()):
                    if fd == child_ended:
                        os.read(child_ended, 4096)
                        self._report_exits()
                    else:
                        self._answer()
        finally:
            # With namespaces, the kernel clears up after PID 1.
            if self._plain is not None:
                self._plain.clear_up(self._jobs)

    def _answer(self) -> None:
        (call, name, arguments), self._given = wire.receive(self._daemon)
        failure, value, fds = None, None, []
        try:
            if name in self._opening_calls:
                fds = self._opening_calls[name](*arguments)
            else:
                value = self._calls[name](*arguments)
        except Exception as error:
            failure = wire.failure_of(error)
        wire.close_all(self._given)
        if name.startswith("kill"):  # so that no zombie outlasts the answer
            self._report_exits()
        wire.send(self._daemon, (call, failure, value), fds)
        wire.close_all(fds)

    def _report_exits(self) -> None:
        for ended in self._jobs.reap():
            wire.send(self._daemon, (wire.EXIT_EVENT, None, ended))

    def _tell_limit(self, limit: str, program: str) -> None:
        wire.send(self._daemon, (wire.LIMIT_EVENT, None, (limit, program)))

    def _begin(self, plan: Plan, user: tuple[int, int] | None) -> list[int]:
        self._plan = plan
        self._cache = world.begin(plan, user, self._cache)
        self._written, self._changes = disk.make(plan["disk_bytes"])
        self._namespaces = world.open_namespaces()
        return [os.pidfd_open(os.getpid())]

    def _begin_unisolated(self, folder: str, workspace: str) -> list[int]:
        self._plain = Plain(folder)
        self._changes = os.open(workspace, _FOLDER)
        self._take_up_post(workspace)
        return [os.pidfd_open(os.getpid())]

    def _fill_files(self) -> None:
        assert self._plan is not None
        self._plan = unfurnished(self._plan)
        disk.copy_files(self._given[0], self._written)

    def _finish(self) -> None:
        if self._plan is not None:
            world.finish(self._plan, self._cache)
            self._take_up_post(WORKSPACE)
        elif self._plain is not None:
            self._plain.finish()

    def _take_up_post(self, workspace: str) -> None:
        # Opened now, so that nothing a session renames or locks can take them away.
        proc = os.open("/proc", _FOLDER)
        self._terminals = os.open("/dev/pts" if self._plan else "/dev", _FOLDER)
        os.dup2(0, 2)  # the daemon's log is not for the session's programs
        jobs, files = self._jobs, self._files = self._equip(proc, workspace)
        self._gauge.watch(proc, jobs.pids, self._written if self._plan else None)
        served: list[Callable[..., Any]] = [
            *(jobs.signal_group, jobs.kill_start, jobs.kill_job, jobs.kill_agent),
            *(files.stat, files.list_folder, files.make_folder, files.make_link),
            *(files.commit_write, files.drop_write),
        ]
        if self._plan is not None:
            pause = Pause(proc)
            served += [pause.pause, pause.resume]
        self._calls.update({method.__name__: method for method in served})
        self._opening_calls.update(
            open_read=lambda path: [files.open_read(path)],
            begin_write=lambda *arguments: [files.begin_write(*arguments)],
            connect=lambda path: [files.connect(path)],
        )

    def _equip(self, proc: int, workspace: str) -> tuple[Jobs, Files]:
        return Jobs(proc, self._tag_key), Files(proc, workspace)

    def _spawn(
        self, start: int, argv: list[str], env: dict[str, str], cwd: str, agent: bool, tty: bool
    ) -> tuple[int, int | None]:
        """The pid, or the exit code of a program that could not be run."""
        self._files.enter(cwd)
        try:
            pid = self._jobs.spawn(start, argv, env, agent, tty, self._given)
        except OSError as error:
            reason = error.strerror
            if error.errno == errno.EAGAIN:
                reason = "the session has reached its limit of processes, Limits(processes=)"
                self._tell_limit("processes", "")
            with contextlib.suppress(OSError, IndexError):
                stderr = select.poll()
                stderr.register(self._given[2], select.POLLOUT)
                if stderr.poll(0):
                    os.write(self._given[2], os.fsencode(f"{argv[0][:200]}: {reason}\n"))
            return 0, 127 if error.errno == errno.ENOENT else 126
        self._gauge.adopt(pid)
        return pid, None

    def _start_job(self, start: int, pid: int, job: int) -> None:
        self._jobs.start_job(start, pid, job)
        self._gauge.stir()

    def _open_pty(self) -> list[int]:
        flags = os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC
        master = os.open("ptmx", flags, dir_fd=self._terminals)
        try:
            fcntl.ioctl(master, _TIOCSPTLCK, bytes(4))
            return [master, fcntl.ioctl(master, _TIOCGPTPEER, flags)]
        except OSError:
            os.close(master)
            raise
