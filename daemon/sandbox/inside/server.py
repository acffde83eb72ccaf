"""The fork server: a small loaded process that forks one supervisor for each sandbox."""

import contextlib
import gc
import os
import resource
import signal
import socket
import sys

from capd.daemon.sandbox.inside import idmap, linux, syscall_filter, wire
from capd.daemon.sandbox.inside.supervisor import Supervisor


def serve() -> None:
    """Answers one request to prepare, then takes a socket for each sandbox, until stdin closes."""
    daemon = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    tag_key = int.from_bytes(os.urandom(8)) >> 1
    with contextlib.suppress(EOFError, ConnectionError):
        (call, _, (stage, isolated, ids, wanted, cache_path, confined)), _ = wire.receive(daemon)
        try:
            os.chdir(stage)
            os.umask(0o022)
            views: list[str | None] = [None] * len(wanted)
            if ids is not None:
                with contextlib.suppress(PermissionError):  # `_prepare` reports it
                    os.setgroups([])
                views = idmap.make_views(wanted, *ids)
            # Opened now, since the sandboxes' user may have no way to it by name.
            cache = os.open(cache_path, os.O_PATH) if cache_path else None
            kind = _confined_supervisor() if confined else Supervisor
            _prepare(isolated, ids, tag_key)
        except OSError as error:
            wire.send(daemon, (call, wire.failure_of(error), None))
            return
        wire.send(daemon, (call, None, views))
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
        while True:
            (call, _, _), (fd, *joined) = wire.receive(daemon)
            failure = None
            try:
                afresh = isolated and not joined
                pid = linux.fork_into(linux.NEW_USER | linux.NEW_PIDS) if afresh else os.fork()
            except OSError as error:
                pid, failure = -1, wire.failure_of(error)
            if pid == 0:
                try:
                    daemon.close()
                    connection = socket.socket(fileno=fd)
                    if not joined or _join(joined, connection):
                        kind(connection, tag_key, cache).run()
                finally:
                    os._exit(0)
            wire.close_all([fd, *joined])
            wire.send(daemon, (call, failure, None))


def _confined_supervisor() -> type[Supervisor]:
    """Imported here, so that sandboxes with namespaces do not carry it."""
    from capd.daemon.sandbox.inside.confined import ConfinedSupervisor

    return ConfinedSupervisor


def _join(namespaces: list[int], daemon: socket.socket) -> bool:
    """Forks a sidecar's first process inside its session's namespaces. True in that process."""
    try:
        for namespace in namespaces:
            linux.enter(namespace)
            os.close(namespace)
        return linux.fork_into(linux.NEW_PIDS | linux.AS_SIBLING) == 0
    except OSError as error:
        (call, _, _), _ = wire.receive(daemon)
        wire.send(daemon, (call, wire.failure_of(error), None))
        return False


def _prepare(isolated: bool, ids: tuple[int, int] | None, tag_key: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PID 1 only gets the signals that it handles
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if ids is not None:
        try:
            _leave_root(*ids)
        except PermissionError as error:
            raise OSError(error.errno, "changing user takes CAP_SETUID and CAP_SETGID") from None
    if isolated:
        # A refusal is best heard now, before the daemon spends time on layers.
        if (probe := linux.fork_into(linux.NEW_USER)) == 0:
            os._exit(0)
        os.waitpid(probe, 0)
        syscall_filter.install(tag_key)
    linux.prctl(linux.PR_SET_NAME, b"capd-sandbox")
    # A later import would load whatever a session has put at that path.
    sys.meta_path.clear()
    gc.freeze()


def _leave_root(uid: int, gid: int) -> None:
    os.setgroups([])
    linux.prctl(linux.PR_SET_KEEPCAPS, 1)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    try:  # some hosts ask this of whoever makes a user namespace, and entering one sheds it
        linux.set_capabilities(permitted=linux.CAP_SYS_ADMIN, effective=linux.CAP_SYS_ADMIN)
    except PermissionError:
        linux.set_capabilities(permitted=0, effective=0)
