"""A run's places on Ray: one actor for each daemon."""

import asyncio
import contextlib
import functools
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capd.core import errors
from capd.evals.agents import file_of
from capd.evals.runtimes.ray import parcel
from capd.evals.runtimes.ray.order import Order, pickled, variables_for
from capd.evals.runtimes.station import Place, Player
from capd.evals.targets import environment_file, kind_of
from capd.evals.writer import RUNS

if TYPE_CHECKING:
    from capd.evals.runtimes.choosing import Runtime

_PATIENCE_SECONDS = 300.0
_CALLS_AT_ONCE = 100_000  # the run bounds them, and a pulse must never queue behind episodes

log = logging.getLogger("capd.evals")


async def places_on_ray(
    runtime: "Runtime",
    player: Player,
    agent: str | Callable[..., Any],
    agent_args: Mapping[str, Any],
    out: Path | None,
    stack: contextlib.AsyncExitStack,
) -> list[Place]:
    try:
        import ray

        from capd.evals.runtimes.ray import cluster
        from capd.evals.runtimes.ray.actor import CapdDaemon
        from capd.evals.runtimes.ray.remote import RemoteStation
    except ModuleNotFoundError:
        raise errors.missing_extra("ray", "--runtime ray") from None

    order = _order(runtime, player, agent, agent_args)
    named = [path for path in (order.target, order.agent_file) if isinstance(path, Path)]
    without = {path.resolve() for path in (RUNS, out) if path}
    archive = await asyncio.to_thread(
        parcel.pack, [file.parent for file in named], [*named, *order.files], without
    )
    await stack.enter_async_context(cluster.joined(runtime.ray_address))
    nodes = await cluster.checked_nodes()
    count = runtime.daemons or max(len(nodes), 1)
    free = int((await asyncio.to_thread(ray.available_resources)).get("CPU", 0))
    if free < count:
        log.warning(
            "Ray has free CPUs for %d of %d daemons. The rest start when it has more.", free, count
        )
    try:
        files = await asyncio.to_thread(ray.put, archive)
    except ray.exceptions.RayError as error:
        raise errors.LimitExceeded(
            f"Ray's object store did not take the environment's {len(archive):,} bytes: {error}"
        ) from None
    spawn = ray.remote(
        num_cpus=1,
        max_restarts=-1,
        max_concurrency=_CALLS_AT_ONCE,
        scheduling_strategy="SPREAD",
        enable_task_events=False,  # the run folder is the record, and Ray's costs each call
    )(CapdDaemon)
    places = []
    for number in range(count):
        actor = spawn.remote()
        stack.callback(ray.kill, actor)
        opener = functools.partial(RemoteStation.open, actor, order, files, player)
        places.append(Place(opener, _PATIENCE_SECONDS, optional=number >= max(free, 1)))
    return places


def _order(
    runtime: "Runtime",
    player: Player,
    agent: str | Callable[..., Any],
    agent_args: Mapping[str, Any],
) -> Order:
    (target,) = runtime.targets
    assert isinstance(target, str | os.PathLike)
    if kind_of(target) == "file" and not (target := environment_file(target).resolve()).is_file():
        raise errors.NotFound(
            f"There is no environment file {target}. `capd init DIR` writes one to start from."
        )
    return Order(
        target=target if isinstance(target, Path) else str(target),
        token=runtime.token,
        unisolated=runtime.unisolated,
        agent_name=player.name,
        agent=pickled(agent, agent_args),
        agent_file=file_of(agent),
        files=[file.resolve() for file in getattr(player.agent, "files", ()) if file.is_file()],
        cwd=Path.cwd(),
        variables=variables_for(agent),
        token_budget=player.budget.limit,
    )
