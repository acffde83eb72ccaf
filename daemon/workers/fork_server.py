"""A copy of the daemon from before it used gRPC, which cannot be forked afterwards.

It answers two orders: to fork a worker on a socket that comes with the order, and to end one.
A worker is reaped only on that order, so its id is never reused while the daemon holds it.
If the daemon goes without a farewell, this removes its folder and cgroups.
"""

import contextlib
import ctypes
import os
import pickle
import signal
import socket
import sys
import time
from typing import NoReturn

from capd.core import blame
from capd.daemon.scratch import remove_stale
from capd.environment.loading import LoadedEnvironment

ORDER_BYTES = 1 << 16
FAREWELL = b"farewell"
_PR_SET_PDEATHSIG = 1
_DYING_SECONDS = 2


def start_fork_server(
    loaded: LoadedEnvironment, tether: socket.socket | None
) -> tuple[int, socket.socket]:
    """Its process id, and the socket for orders."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    daemon = os.getpid()
    _flush()
    if pid := os.fork():
        theirs.close()
        return pid, ours
    ours.close()
    if tether:
        tether.close()
    workers: set[int] = set()
    dismissed = False
    try:
        os.setsid()
        dismissed = _take_orders(theirs, loaded, workers)
    finally:
        with contextlib.suppress(OSError):
            for worker in workers:
                _end(worker)
            if not dismissed:
                _clear_up_after(daemon)
        os._exit(0)


def _clear_up_after(daemon: int) -> None:
    """Its socket may close before its lock does. Both have once this process is an orphan."""
    give_up = time.monotonic() + _DYING_SECONDS
    while os.getppid() == daemon and time.monotonic() < give_up:
        time.sleep(0.005)
    remove_stale()


def _take_orders(orders: socket.socket, loaded: LoadedEnvironment, workers: set[int]) -> bool:
    server = os.getpid()
    while True:
        order, fds, _, _ = socket.recv_fds(orders, ORDER_BYTES, 1)
        if order in (b"", FAREWELL):
            return bool(order)
        if fds:
            try:
                answer = os.fork()
            except OSError as error:
                answer = -(error.errno or 1)
            if answer == 0:
                orders.close()
                _work(server, order, fds[0], loaded)
            os.close(fds[0])
            if answer > 0:
                workers.add(answer)
                with contextlib.suppress(OSError):
                    os.setpgid(answer, answer)
        else:
            workers.remove(int(order))
            answer = _end(int(order))
        orders.send(b"%d" % answer)


def _end(worker: int) -> int:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(worker, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])


def _work(server: int, order: bytes, fd: int, loaded: LoadedEnvironment) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() == server:
            os.set_inheritable(fd, False)
            main, capability = pickle.loads(order)
            # `fd` stays open until the exit, so the daemon learns the true status.
            connection = socket.socket(fileno=os.dup(fd))
            main(loaded.capabilities[capability] if capability else loaded, connection)
            status = 0
    except (BrokenPipeError, ConnectionResetError):
        pass
    except BaseException as error:
        print(f"capd: a worker failed: {blame.describe(error)}", file=sys.stderr)
    finally:
        _flush()
        os._exit(status)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
