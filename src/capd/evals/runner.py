"""`capd eval`: checks everything that was asked for, and only then opens a run and plays it."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

from capd.client.records import Manifest, TaskRow
from capd.core import errors
from capd.core.limits import require_positive
from capd.core.version import __version__
from capd.evals.agents import open_agent
from capd.evals.plan import (
    MAX_EPISODES,
    EnvironmentRecord,
    Plan,
    TaskLimits,
    checked_seeds,
)
from capd.evals.playing import timestamp
from capd.evals.results import Episode, Run
from capd.evals.rows import Tasks, given_rows, own_rows
from capd.evals.runtimes.choosing import Runtime
from capd.evals.runtimes.fleet import Fleet
from capd.evals.runtimes.station import Player
from capd.evals.secrets import Secrets
from capd.evals.sitting import Sitting
from capd.evals.targets import Target
from capd.evals.task_file import check_tasks
from capd.evals.writer import RUNS, RunWriter
from capd.harnesses.agents import baselines
from capd.harnesses.agents.base import Budget

PARALLEL = 4  # for each daemon

_Path: TypeAlias = str | os.PathLike[str]


async def run(
    target: Target | Sequence[Target],
    agent: str | Callable[..., Any],
    *,
    tasks: Tasks | None = None,
    seeds: Iterable[int] = (0,),
    group: int = 1,
    parallel: int | None = None,
    out: _Path | None = None,
    agent_args: Mapping[str, Any] | None = None,
    timeout: float | None = None,
    max_steps: int | None = None,
    token_budget: int | None = None,
    token: str | None = None,
    unisolated: bool = False,
    daemons: int | None = None,
    runtime: str = "local",
    ray_address: str | None = None,
    on_episode: Callable[[Episode], object] | None = None,
) -> Run:
    """Plays each task on each seed `group` times, and returns the run.

    `target` is an environment file, `image:NAME`, a daemon's URL, an open `Daemon`, or a list of
    URLs and open daemons. `agent` is what `--agent` takes, or an `async def agent(session,
    prompt)`. `tasks` is a task file's path, or a list of task names and `{"task": ..., "args":
    {...}}` dicts. The same `out` resumes. `on_episode` is called with each episode once it is on
    the disk. `daemons` says how many to start, here or, with `runtime="ray"`, on Ray's nodes.

    An episode that fails is a result. A wrong call, a dead daemon, a full disk and a spent quota
    or `token_budget` are raised.
    """
    async with prepare(
        target,
        agent,
        tasks=tasks,
        seeds=seeds,
        group=group,
        parallel=parallel,
        out=out,
        agent_args=agent_args or {},
        timeout=timeout,
        max_steps=max_steps,
        token_budget=token_budget,
        token=token,
        unisolated=unisolated,
        daemons=daemons,
        runtime=runtime,
        ray_address=ray_address,
    ) as sitting:
        try:
            return await sitting.play(on_episode)
        except errors.Error as error:
            advice = f"To resume, run it again with out={str(sitting.writer.folder)!r}."
            raise errors.from_kind(errors.kind_of(error), f"{error} {advice}") from None


@contextlib.asynccontextmanager
async def prepare(
    target: Target | Sequence[Target],
    agent: str | Callable[..., Any],
    *,
    tasks: Tasks | None,
    seeds: Iterable[int],
    group: int,
    parallel: int | None,
    out: _Path | None,
    agent_args: Mapping[str, Any],
    timeout: float | None,
    max_steps: int | None,
    token_budget: int | None,
    token: str | None,
    unisolated: bool,
    daemons: int | None = None,
    runtime: str = "local",
    ray_address: str | None = None,
) -> AsyncIterator[Sitting]:
    """Whatever is wrong with the call is raised here, before a folder is made or changed."""
    seeds = checked_seeds(seeds)
    require_positive("group", group, whole=True)
    if parallel is not None:
        require_positive("parallel", parallel, whole=True)
    if timeout is not None:
        require_positive("timeout", timeout)
    if max_steps is not None:
        require_positive("max_steps", max_steps, whole=True)
    if token_budget is not None:
        require_positive("token_budget", token_budget, whole=True)
    if out == "":
        raise errors.InvalidArgument("--out is empty. Name a folder, or leave it out.")
    targets = list(target) if isinstance(target, list | tuple) else [cast(Target, target)]
    where = Runtime(targets, token, unisolated, daemons, runtime, ray_address)
    listed, private = await given_rows(tasks)
    private += [RUNS] if out is None or RUNS.is_dir() else []

    async with contextlib.AsyncExitStack() as stack:
        secrets = Secrets()
        opened, record = await open_agent(agent, agent_args, secrets, stack)
        player = Player(opened, record.name, secrets, Budget(token_budget))
        folder = None if out is None else Path(out).expanduser()
        private += [folder] if folder else []
        fleet = Fleet(await where.places(player, agent, agent_args, folder, stack))
        stack.push_async_callback(fleet.close)
        await fleet.open()
        manifest = fleet.first.manifest
        rows = await check_tasks(fleet.first, listed or own_rows(manifest))
        if opened is baselines.solve:
            _require_solvable(manifest, rows)
        if check := getattr(opened, "check_tasks", None):
            check(manifest, sorted({row.task for row in rows}))
        plan = Plan(
            capd=__version__,
            created=timestamp(),
            environment=EnvironmentRecord.of(manifest, fleet.first.source),
            isolation=manifest.isolation,
            network=manifest.network,
            memory_cap=manifest.memory_cap,
            agent=record,
            limits={
                name: TaskLimits(timeout or task.timeout, max_steps or task.max_steps)
                for name in dict.fromkeys(row.task for row in rows)
                for task in [manifest.tasks[name]]
            },
            group=group,
            seeds=seeds,
            tasks=rows,
        )
        if plan.size > MAX_EPISODES:
            raise errors.LimitExceeded(
                f"A run holds at most {MAX_EPISODES:,} episodes. Split the seeds among several."
            )
        writer = RunWriter(secrets)
        stack.push_async_callback(writer.close)
        await writer.open(folder, plan)
        await fleet.hide(private)
        parallel = parallel or PARALLEL * len(fleet.posts)
        parallel = min(parallel, getattr(opened, "max_parallel", None) or parallel)
        yield Sitting(fleet, player, writer, parallel)


def _require_solvable(manifest: Manifest, rows: list[TaskRow]) -> None:
    if lacking := sorted({row.task for row in rows if not manifest.tasks[row.task].solvable}):
        raise errors.InvalidArgument(
            f"The reference agent plays a task's `solve`, and there is none in: "
            f"{', '.join(lacking)}. Write one, or choose other tasks with --tasks."
        )
