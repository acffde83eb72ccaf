"""A daemon's life, from the environment file to a clean exit."""

import contextlib
import dataclasses
import gc
import logging
import math
import os
import resource
import secrets
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import uvloop

from capd.core import blame, errors
from capd.core.address import Address
from capd.core.capability import OpenService
from capd.core.limits import Limits
from capd.core.sandbox import SandboxNeeds
from capd.core.shortcut import private_grpc
from capd.core.tokens import TOKEN_FILE_VARIABLE, TOKEN_VARIABLE, checked_token
from capd.daemon.daemon_service import DaemonService
from capd.daemon.gateways import Gateways
from capd.daemon.harness_service import HarnessService
from capd.daemon.host import CapabilityHost, Facilities
from capd.daemon.listener import listen, read_tls
from capd.daemon.logs import Log
from capd.daemon.network import check_network
from capd.daemon.router import Router
from capd.daemon.sandbox import SandboxConfig, Sandboxes, open_sandboxes
from capd.daemon.scratch import scratch_folder
from capd.daemon.session_service import SessionService
from capd.daemon.sessions import Sessions
from capd.daemon.stopping import Stopping
from capd.daemon.watch_service import WatchService
from capd.daemon.watching import Watcher
from capd.daemon.workers.fork_server import start_fork_server
from capd.daemon.workers.processes import Workers
from capd.daemon.workers.task_pool import TaskPool
from capd.environment.loading import LoadedEnvironment, load_environment

_MAX_DESCRIPTORS = 1 << 16
_log = logging.getLogger("capd")


@dataclasses.dataclass(frozen=True)
class Settings:
    path: str
    token: str
    listen: str
    max_sessions: int | None = None
    lease: float | None = None
    unisolated: bool = False
    hide: Sequence[str] = ()
    private_name: str = ""
    token_file: str | None = None
    """Where `token` came from."""
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_client_ca: str | None = None
    log_format: str = "text"
    log_level: str = "warning"
    metrics: str | None = None
    drain: float = 0.0


def serve(
    settings: Settings,
    announce: Callable[[str, str], None],
    tether: socket.socket | None = None,
) -> None:
    """Serves until SIGTERM, SIGINT or the end of `tether`. `announce(url, isolation)` is called
    once it listens. It forks, so call it before this process has used gRPC or started a thread."""
    os.environ.pop(TOKEN_VARIABLE, None)
    hide = [*settings.hide, *_secret_files(settings)]
    settings = dataclasses.replace(settings, token=checked_token(settings.token), hide=hide)
    address = Address.parse(settings.listen)
    if not 0 <= settings.drain < math.inf:
        raise errors.InvalidArgument(f"--drain takes seconds from 0 up, not {settings.drain}.")
    read_tls(address, settings.tls_cert, settings.tls_key, settings.tls_client_ca)  # to fail early
    loaded = load_environment(settings.path)
    mask = loaded.environment.secrets.mask
    log = Log(settings.log_format, settings.log_level, settings.token, mask)
    limits = loaded.environment.limits
    if settings.max_sessions is not None:
        limits = dataclasses.replace(limits, sessions=settings.max_sessions)
    if settings.lease is not None:
        limits = dataclasses.replace(limits, lease=settings.lease)
    _allow_many_descriptors()
    gc.freeze()  # so that collections do not unshare the pages that workers inherit
    with Workers(*start_fork_server(loaded, tether)) as workers, log.in_background():
        uvloop.run(_run(settings, address, loaded, limits, workers, announce, tether))


async def _run(
    settings: Settings,
    address: Address,
    loaded: LoadedEnvironment,
    limits: Limits,
    workers: Workers,
    announce: Callable[[str, str], None],
    tether: socket.socket | None,
) -> None:
    stopping = Stopping(tether, workers.fork_server_pidfd)
    async with contextlib.AsyncExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        sandboxes = await _open_sandboxes(stack, settings, loaded, limits, scratch)
        if sandboxes and sandboxes.one_at_a_time:
            limits = dataclasses.replace(limits, sessions=1)
        openers: dict[str, OpenService] = {}
        for name, capability in loaded.capabilities.items():
            own, vault = scratch / f"of-{name}", loaded.environment.secrets
            isolated = sandboxes.isolation == "namespaces" if sandboxes else not settings.unisolated
            host = CapabilityHost(name, loaded.file.parent, own, limits, vault, workers, isolated)
            host.scratch.mkdir()
            try:
                openers[name] = await stack.enter_async_context(capability.serve(host))
            except errors.Error:
                raise
            except Exception as error:
                raise errors.BadEnvironment(
                    f"The capability {name!r} cannot start: {blame.describe(error)}"
                ) from None
        # Its launcher and its workers come in by sockets of their own, whatever the address is.
        private_name = settings.private_name or f"capd-{secrets.token_hex(12)}"
        private_target = private_grpc(private_name)
        tasks = TaskPool(workers, private_target, settings.token)
        facilities = Facilities(loaded, limits, scratch, sandboxes, openers, tasks)
        check_network(loaded, facilities.isolation)
        sessions = Sessions(facilities, settings.token)
        router = Router(sessions, loaded.capabilities)
        router.mount(DaemonService(facilities, sessions), in_session=False)
        gateways = Gateways(workers, scratch, private_target, settings.token)
        router.mount(SessionService(loaded, sessions, tasks, gateways))
        router.mount(HarnessService(router))
        router.mount(WatchService(sessions), in_session=False)
        router.watcher = await _watcher(stack, settings, facilities, sessions)
        tls = read_tls(address, settings.tls_cert, settings.tls_key, settings.tls_client_ca)
        url, report_unhealthy = await stack.enter_async_context(
            listen(router, address, tls, private_name)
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


async def _watcher(
    stack: contextlib.AsyncExitStack, settings: Settings, facilities: Facilities, sessions: Sessions
) -> Watcher | None:
    if settings.metrics is None:
        return Watcher() if _log.isEnabledFor(logging.INFO) else None
    from capd.daemon.metrics import Metrics

    metrics = Metrics(facilities, sessions)
    url = await stack.enter_async_context(metrics.serve(settings.metrics))
    _log.info("Metrics are at %s.", url, extra={"event": "metrics"})
    return metrics


async def _open_sandboxes(
    stack: contextlib.AsyncExitStack,
    settings: Settings,
    loaded: LoadedEnvironment,
    limits: Limits,
    scratch: Path,
) -> Sandboxes | None:
    folder = loaded.file.parent
    wanted = [capability.sandbox_needs(folder) for capability in loaded.capabilities.values()]
    needs = [need for need in wanted if need is not None]
    if not needs:
        return None
    workspaces = {need.workspace for need in needs if need.workspace}
    if len(workspaces) > 1:
        raise errors.BadEnvironment(
            "A session has one /workspace, but its capabilities name several folders for it: "
            f"{', '.join(sorted(map(str, workspaces)))}."
        )
    variables = {name: value for need in needs for name, value in need.env.items()}
    # The file is named too, since its folder may be the workspace, or one that sessions need.
    environment = [folder, loaded.file, folder / "__pycache__"]
    config = SandboxConfig(
        needs=SandboxNeeds(workspace=next(iter(workspaces), None), env=variables),
        limits=limits,
        scratch=scratch / "sandboxes",
        hidden=[*environment, *(Path(path).absolute() for path in settings.hide)],
        isolated=not settings.unisolated,
        least_isolation=loaded.environment.isolation,
        cache=_cache_folder(loaded),
    )
    config.scratch.mkdir()
    return await stack.enter_async_context(open_sandboxes(config))


def _cache_folder(loaded: LoadedEnvironment) -> Path | None:
    if not any(task.has_base for task in loaded.tasks.values()):
        return None
    from capd.daemon.bases.cache import Cache

    return Cache().folder


def _allow_many_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_DESCRIPTORS)), hard))
