"""A sandbox under Landlock and a uid of its own, from inside.

It has two processes of ours. The warden stays root, outside the sandbox: it makes the plot and the
IP sockets, and clears up. Its child is the supervisor, which gives up root when it is finished.
"""

import contextlib
import errno
import os
import resource
import select
import signal
import socket
import sys
from typing import NoReturn, TypedDict

from capd.daemon.sandbox.inside import landlock, leftovers, linux, plots, syscall_filter, wire
from capd.daemon.sandbox.inside.copying import copy_contents
from capd.daemon.sandbox.inside.disk_watch import DiskWatch
from capd.daemon.sandbox.inside.files import Files
from capd.daemon.sandbox.inside.guarded_jobs import GuardedJobs
from capd.daemon.sandbox.inside.jobs import Jobs
from capd.daemon.sandbox.inside.loopback import Loopback
from capd.daemon.sandbox.inside.plan import WORKSPACE
from capd.daemon.sandbox.inside.supervisor import Supervisor

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


class Terms(TypedDict):
    plot: str
    abi: int
    grants: list[tuple[str, int]]
    """The host's paths that it may use, with Landlock's rights."""
    closed_ports: list[int]
    claims_workspace: bool
    shares_with: str | None
    """The plot whose workspace it uses in place of its own."""
    strangers: list[int]
    """Uids whose files in the shared folders it must not read."""
    umask: int
    processes: int
    disk_bytes: int


class ConfinedSupervisor(Supervisor):
    def __init__(self, daemon: socket.socket, tag_key: int, cache: int | None) -> None:
        super().__init__(daemon, tag_key, cache)
        self._opening_calls["begin"] = self._begin_confined
        self._opening_calls["open_socket"] = self._open_socket
        self._calls["fill_workspace"] = self._fill

    def run(self) -> None:
        try:
            super().run()
        finally:
            if hasattr(self, "_jobs"):  # in case the warden has been killed
                self._jobs.kill_all()

    def _begin_confined(self, terms: Terms) -> list[int]:
        """Takes the ruleset for ports, where there is one. Returns the warden."""
        self._terms, plot = terms, terms["plot"]
        self._uid = plots.uid_of(plot)
        with plots.locked(os.path.dirname(plot)):
            plots.sweep(os.path.dirname(plot))
            held = plots.make(plot)
            self._changes = plots.open_workspace(terms["shares_with"] or plot)
            if terms["claims_workspace"]:
                plots.claim_workspace(plot)
        if terms["strangers"]:
            leftovers.make_private(terms["strangers"])
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        warden = os.pidfd_open(os.getpid())
        self._to_warden, to_supervisor = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if supervisor := os.fork():
            self._daemon.close()
            self._to_warden.close()
            wire.close_all([*self._given, self._changes, warden])
            _keep_watch(terms, supervisor, to_supervisor, held)
        to_supervisor.close()
        os.close(held)
        self._rulesets = [os.dup(fd) for fd in self._given]
        return [warden]

    def _fill(self, skipped: list[str]) -> None:
        copy_contents(self._given[0], self._changes, (self._uid, self._uid), skipped)

    def _open_socket(self, family: int, port: int | None = None) -> list[int]:
        """The daemon connects it, and Landlock does not bind the daemon."""
        if port in self._terms["closed_ports"]:
            raise OSError(errno.EACCES, "The port is the host's")
        return [socket.socket(family).detach()]

    def _finish(self) -> None:
        terms, uid = self._terms, self._uid
        own = [f"{terms['plot']}/home", f"{terms['plot']}/tmp", f"/proc/self/fd/{self._changes}/."]
        grants = [*terms["grants"], *((path, landlock.OWN) for path in own)]
        rulesets = [landlock.file_rules(grants, terms["abi"]), *self._rulesets]
        self._take_up_post(WORKSPACE)
        if not terms["shares_with"]:  # or its files count with that sandbox's
            self._watch_files([*own, *leftovers.SHARED_FOLDERS])
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        with contextlib.suppress(OSError):  # short of memory, the kernel picks a session first
            linux.write_setting("/proc/self/oom_score_adj", "500")
        os.umask(terms["umask"])
        os.setgroups([])
        os.setresgid(uid, uid, uid)
        linux.prctl(linux.PR_SET_KEEPCAPS, 1)
        os.setresuid(uid + 1, uid, uid + 1)
        # Never used, and lost on exec: no process may renice one that has more than it has.
        linux.set_capabilities(permitted=linux.CAP_KILL, effective=0)
        linux.prctl(linux.PR_SET_DUMPABLE, 0)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
        syscall_filter.install(self._tag_key)
        requests = syscall_filter.install_for_host_network()
        for ruleset in rulesets:
            landlock.restrict(ruleset)
        with self._to_warden:
            wire.send(self._to_warden, "sockets", [requests])
        wire.close_all([requests, *rulesets])

    def _watch_files(self, paths: list[str]) -> None:
        folders = [os.open(path, _FOLDER) for path in paths if os.path.isdir(path)]
        watch = DiskWatch(folders, self._uid, self._terms["disk_bytes"])
        self._gauge.watch_files(watch)
        begin_write = self._opening_calls["begin_write"]

        def begin_if_room(*arguments: object) -> list[int]:
            if watch.is_full():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return begin_write(*arguments)

        self._opening_calls["begin_write"] = begin_if_room

    def _equip(self, proc: int, workspace: str) -> tuple[Jobs, Files]:
        limits = {
            resource.RLIMIT_NPROC: self._terms["processes"],
            resource.RLIMIT_FSIZE: self._terms["disk_bytes"],
        }
        files = Files(proc, self._changes, self._terms["disk_bytes"])
        return GuardedJobs(proc, self._tag_key, limits), files


def _keep_watch(terms: Terms, supervisor: int, line: socket.socket, held: int) -> NoReturn:
    try:
        linux.prctl(linux.PR_SET_NAME, b"capd-warden")
        with contextlib.suppress(EOFError):  # it was never finished
            _, (requests,) = wire.receive(line)
            loopback = Loopback(requests, plots.uid_of(terms["plot"]))
            events = select.poll()
            events.register(os.pidfd_open(supervisor), select.POLLIN)
            events.register(requests, select.POLLIN)
            while events.poll() == [(requests, select.POLLIN)]:
                loopback.answer()
    finally:
        try:
            _clear_up(terms["plot"], held)
        finally:
            os._exit(0)


def _clear_up(plot: str, held: int) -> None:
    jobs = GuardedJobs(os.open("/proc", _FOLDER), 0, {})
    with contextlib.suppress(ChildProcessError):  # orphans come here, so this means none is left
        while True:
            jobs.kill_all()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    with plots.locked(os.path.dirname(plot)):
        os.close(held)
        plots.sweep(os.path.dirname(plot))
