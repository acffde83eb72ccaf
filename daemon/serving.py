"""A daemon's life, from the environment file to a clean exit."""

import contextlib
import ctypes
import dataclasses
import gc
import logging
import math
import os
import resource
import socket
from collections.abc import Callable

import uvloop

from capd.core import errors
from capd.core.address import Address
from capd.core.tokens import TOKEN_FILE_VARIABLE, TOKEN_VARIABLE, checked_token
from capd.daemon.assembling import assemble
from capd.daemon.listener import listen, read_tls
from capd.daemon.logs import Log
from capd.daemon.settings import Settings
from capd.daemon.stopping import Stopping
from capd.daemon.workers.fork_server import start_fork_server
from capd.daemon.workers.processes import Workers
from capd.environment.loading import LoadedEnvironment, load_environment

_MAX_DESCRIPTORS = 1 << 16
_M_ARENA_MAX = -8
_log = logging.getLogger("capd")


def serve(
    settings: Settings,
    announce: Callable[[str, str], None],
    tether: socket.socket | None = None,
) -> None:
    """Serves until SIGTERM, SIGINT or the end of `tether`. `announce(url, isolation)` is called
    once it listens. It forks, so call it before this process has used gRPC or started a thread."""
    os.environ.pop(TOKEN_VARIABLE, None)
    settings = dataclasses.replace(
        settings,
        token=checked_token(settings.token),
        hide=[*settings.hide, *_secret_files(settings)],
    )
    address = Address.parse(settings.listen)
    if not 0 <= settings.drain < math.inf:
        raise errors.InvalidArgument(f"--drain takes seconds from 0 up, not {settings.drain}.")
    read_tls(address, settings.tls_cert, settings.tls_key, settings.tls_client_ca)  # to fail early
    loaded = load_environment(settings.path)
    mask = loaded.environment.secrets.mask
    log = Log(settings.log_format, settings.log_level, settings.token, mask)
    _allow_many_descriptors()
    gc.freeze()  # so that collections do not unshare the pages that workers inherit
    with Workers(*start_fork_server(loaded, tether)) as workers:
        _share_one_heap()
        with log.in_background():
            uvloop.run(_run(settings, address, loaded, workers, announce, tether))


async def _run(
    settings: Settings,
    address: Address,
    loaded: LoadedEnvironment,
    workers: Workers,
    announce: Callable[[str, str], None],
    tether: socket.socket | None,
) -> None:
    stopping = Stopping(tether, workers.fork_server_pidfd)
    async with contextlib.AsyncExitStack() as stack:
        router, facilities = await assemble(stack, settings, loaded, workers)
        sessions = router.sessions
        tls = read_tls(address, settings.tls_cert, settings.tls_key, settings.tls_client_ca)
        url, report_unhealthy = await stack.enter_async_context(
            listen(router, address, tls, settings.private_name)
        )
        stack.push_async_callback(sessions.shut_down)
        announce(url, facilities.isolation)
        _log.info("Serving at %s.", url, extra={"event": "serving"})
        await stopping.asked.wait()
        sessions.draining = True
        await report_unhealthy()
        await stopping.drain(sessions, settings.drain)
    workers.require_fork_server()
    _log.info("Stopped.", extra={"event": "stopped"})


def _secret_files(settings: Settings) -> list[str]:
    """The daemon's own, and those of a client that launched it."""
    named = (
        settings.token_file,
        settings.tls_key or settings.tls_cert,
        os.environ.pop(TOKEN_FILE_VARIABLE, None),
        os.environ.get("CAPD_TLS_KEY") or os.environ.get("CAPD_TLS_CERT"),
    )
    return [os.path.abspath(path) for path in named if path and os.path.isfile(path)]


def _allow_many_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_DESCRIPTORS)), hard))


def _share_one_heap() -> None:
    """glibc gives each thread a heap, and each would keep the buffers of a large transfer."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
