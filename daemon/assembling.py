"""Putting a daemon's parts together: its sandboxes, its capabilities and its own services."""

import contextlib
import dataclasses
import logging
from pathlib import Path

from capd.core import blame, errors
from capd.core.capability import Capability, OpenService
from capd.core.limits import Limits
from capd.core.sandbox import SandboxNeeds
from capd.core.shortcut import private_grpc
from capd.daemon.daemon_service import DaemonService
from capd.daemon.gateways import Gateways
from capd.daemon.harness_service import HarnessService
from capd.daemon.host import CapabilityHost, Facilities
from capd.daemon.network import check_network
from capd.daemon.router import Router
from capd.daemon.sandbox import SandboxConfig, Sandboxes, open_sandboxes
from capd.daemon.scratch import scratch_folder
from capd.daemon.session_service import SessionService
from capd.daemon.sessions import Sessions
from capd.daemon.settings import Settings
from capd.daemon.watch_service import WatchService
from capd.daemon.watching import Watcher
from capd.daemon.workers.processes import Workers
from capd.daemon.workers.task_pool import TaskPool
from capd.environment.loading import LoadedEnvironment

_log = logging.getLogger("capd")


async def assemble(
    stack: contextlib.AsyncExitStack,
    settings: Settings,
    loaded: LoadedEnvironment,
    workers: Workers,
) -> tuple[Router, Facilities]:
    """A router that is ready for calls. `stack` takes its parts down."""
    scratch = stack.enter_context(scratch_folder())
    limits = _limits(settings, loaded)
    sandboxes = await _open_sandboxes(stack, settings, loaded, limits, scratch)
    if sandboxes and sandboxes.one_at_a_time:
        limits = dataclasses.replace(limits, sessions=1)
    isolated = sandboxes.isolation == "namespaces" if sandboxes else not settings.unisolated
    folder, vault = loaded.file.parent, loaded.environment.secrets
    openers: dict[str, OpenService] = {}
    for name, capability in loaded.capabilities.items():
        own = scratch / f"of-{name}"
        own.mkdir()
        host = CapabilityHost(name, folder, own, limits, vault, workers, isolated)
        openers[name] = await _start_capability(stack, capability, host)
    private_target = private_grpc(settings.private_name)
    tasks = TaskPool(workers, private_target, settings.token)
    facilities = Facilities(loaded, limits, scratch, sandboxes, openers, tasks)
    check_network(loaded, facilities.isolation)
    sessions = Sessions(facilities, settings.token)
    gateways = Gateways(workers, scratch, private_target, settings.token)
    router = Router(sessions, loaded.capabilities)
    router.mount(DaemonService(facilities, sessions), in_session=False)
    router.mount(SessionService(loaded, sessions, tasks, gateways))
    router.mount(HarnessService(router))
    router.mount(WatchService(sessions), in_session=False)
    router.watcher = await _watcher(stack, settings, facilities, sessions)
    return router, facilities


def _limits(settings: Settings, loaded: LoadedEnvironment) -> Limits:
    limits = loaded.environment.limits
    if settings.max_sessions is not None:
        limits = dataclasses.replace(limits, sessions=settings.max_sessions)
    if settings.lease is not None:
        limits = dataclasses.replace(limits, lease=settings.lease)
    return limits


async def _start_capability(
    stack: contextlib.AsyncExitStack, capability: Capability, host: CapabilityHost
) -> OpenService:
    try:
        return await stack.enter_async_context(capability.serve(host))
    except errors.Error:
        raise
    except Exception as error:
        raise errors.BadEnvironment(
            f"The capability {host.capability!r} cannot start: {blame.describe(error)}"
        ) from None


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
