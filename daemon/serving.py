"""A daemon's life, from the environment file to a clean exit."""

import asyncio
import contextlib
import dataclasses
import gc
import os
import resource
import secrets
import signal
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import uvloop

from capd.core import blame, errors
from capd.core.address import Address
from capd.core.capability import OpenService
from capd.core.limits import Limits
from capd.core.sandbox import SandboxNeeds
from capd.core.tokens import TOKEN_VARIABLE, checked_token
from capd.daemon.daemon_service import DaemonService
from capd.daemon.gateways import Gateways
from capd.daemon.harness_service import HarnessService
from capd.daemon.host import CapabilityHost, Facilities
from capd.daemon.listener import listen
from capd.daemon.router import Router
from capd.daemon.sandbox import SandboxConfig, Sandboxes, open_sandboxes
from capd.daemon.scratch import scratch_folder
from capd.daemon.session_service import SessionService
from capd.daemon.sessions import Sessions
from capd.daemon.watch_service import WatchService
from capd.daemon.workers.fork_server import start_fork_server
from capd.daemon.workers.processes import Workers
from capd.daemon.workers.task_pool import TaskPool
from capd.environment.loading import LoadedEnvironment, load_environment

_MAX_DESCRIPTORS = 1 << 16


@dataclasses.dataclass(frozen=True)
class Settings:
    path: str
    token: str
    listen: str
    max_sessions: int | None = None
    lease: float | None = None
    unisolated: bool = False
    hide: Sequence[str] = ()
    shortcut: str = ""


def serve(
    settings: Settings,
    announce: Callable[[str, str], None],
    tether: socket.socket | None = None,
) -> None:
    """Serves until SIGTERM, SIGINT or the end of `tether`. `announce(url, isolation)` is called
    once it listens. It forks, so call it before this process has used gRPC or started a thread."""
    os.environ.pop(TOKEN_VARIABLE, None)
    settings = dataclasses.replace(settings, token=checked_token(settings.token))
    address = Address.parse(settings.listen)
    loaded = load_environment(settings.path)
    limits = loaded.environment.limits
    if settings.max_sessions is not None:
        limits = dataclasses.replace(limits, sessions=settings.max_sessions)
    if settings.lease is not None:
        limits = dataclasses.replace(limits, lease=settings.lease)
    _allow_many_descriptors()
    gc.freeze()  # so that collections do not unshare the pages that workers inherit
    with Workers(*start_fork_server(loaded, tether)) as workers:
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
    stopping = _stop_on_signals(tether, workers.fork_server_pidfd)
    async with contextlib.AsyncExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        sandboxes = await _open_sandboxes(stack, settings, loaded, limits, scratch)
        openers: dict[str, OpenService] = {}
        for name, capability in loaded.capabilities.items():
            own, vault = scratch / f"of-{name}", loaded.environment.secrets
            isolated = not settings.unisolated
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
        # Task workers come in by a socket of their own, whatever the public address is.
        private_target = f"unix-abstract:capd-{secrets.token_hex(12)}"
        tasks = TaskPool(workers, private_target, settings.token)
        facilities = Facilities(loaded, limits, scratch, sandboxes, openers, tasks)
        sessions = Sessions(facilities, settings.token)
        router = Router(sessions, loaded.capabilities)
        router.mount(DaemonService(facilities, sessions), in_session=False)
        gateways = Gateways(workers, scratch, private_target, settings.token)
        router.mount(SessionService(loaded, sessions, tasks, gateways))
        router.mount(HarnessService(router))
        router.mount(WatchService(sessions), in_session=False)
        url = await stack.enter_async_context(
            listen(router, address, private_target, settings.shortcut)
        )
        stack.push_async_callback(sessions.shut_down)
        announce(url, facilities.isolation)
        await stopping.wait()
    workers.require_fork_server()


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
        needs=SandboxNeeds(next(iter(workspaces), None), variables),
        limits=limits,
        scratch=scratch / "sandboxes",
        hidden=[*environment, *(Path(path).absolute() for path in settings.hide)],
        isolated=not settings.unisolated,
    )
    config.scratch.mkdir()
    return await stack.enter_async_context(open_sandboxes(config))


def _stop_on_signals(tether: socket.socket | None, fork_server_pidfd: int) -> asyncio.Event:
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            loop.add_signal_handler(number, stopping.set)

    def ended(fd: int) -> None:
        loop.remove_reader(fd)
        stopping.set()

    for fd in (fork_server_pidfd, *([tether.fileno()] if tether else [])):
        loop.add_reader(fd, ended, fd)
    return stopping


def _allow_many_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_DESCRIPTORS)), hard))
