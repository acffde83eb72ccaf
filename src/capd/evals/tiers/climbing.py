"""Plays a ladder: one ordinary run for each tier, in the folders of one folder."""

import asyncio
import contextlib
import hashlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.core import errors
from capd.core.grade import Grade
from capd.core.limits import require_positive
from capd.evals import disk, runner
from capd.evals.agents import open_agent
from capd.evals.concurrency import each
from capd.evals.plan import checked_seeds, file_name
from capd.evals.results import Episode, Run
from capd.evals.rows import Tasks, chosen_rows
from capd.evals.secrets import Secrets
from capd.evals.sparing import physical_in, spare_session
from capd.evals.targets import Target, reach
from capd.evals.tiers.standing import BASELINES, FORMAT, Ladder, standings
from capd.evals.writer import RUNS
from capd.harnesses.agents.random_actions import EVERY_ROBOT, RandomAgent

REPORT = "ladder.json"


@dataclass(frozen=True)
class _Rung:
    name: str
    agent: str | Callable[..., Any]
    rows: list[TaskRow]
    args: Mapping[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        """The same whatever other agents are named."""
        digest = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:6]
        return self.name if self.name in BASELINES else f"{file_name(self.name[-50:])}-{digest}"


async def ladder(
    target: Target,
    agents: Iterable[str | Callable[..., Any]] = (),
    *,
    tasks: Tasks | None = None,
    seeds: Iterable[int] = (0,),
    group: int = 4,
    parallel: int | None = None,
    out: str | os.PathLike[str] | None = None,
    agent_args: Mapping[str, Any] | None = None,
    full_marks: float = 1.0,
    timeout: float | None = None,
    max_steps: int | None = None,
    token_budget: int | None = None,
    move_arm: bool = False,
    token: str | None = None,
    unisolated: bool = False,
    on_tier: Callable[[str, Run], object] | None = None,
    on_episode: Callable[[Episode], object] | None = None,
) -> Ladder:
    """Plays null, random, the reference and `agents`, `group` times on each task and seed.

    The same `out` resumes, also with more agents. `agent_args` and `token_budget` apply to each of
    `agents`. An attempt passes with `full_marks`. Random play moves a physical arm only with
    `move_arm`. `on_tier` is called as a tier begins. The rest is as in `capd.evals.run`.
    """
    seeds, full_marks = checked_seeds(seeds), Grade(full_marks).reward
    require_positive("group", group, whole=True)
    parallel = runner.PARALLEL if parallel is None else parallel
    require_positive("parallel", parallel, whole=True)
    if out == "":
        raise errors.InvalidArgument("--out is empty. Name a folder, or leave it out.")
    models = await _models(agents, agent_args or {})
    async with contextlib.AsyncExitStack() as stack:
        daemon, _ = await reach(target, token, unisolated, stack)
        manifest = await daemon.manifest()
        rows, private = await chosen_rows(daemon, manifest, tasks)
        obstacles = await _obstacles(daemon, manifest, rows, seeds[0], move_arm, parallel)
    names = list(dict.fromkeys(row.task for row in rows))
    skipped = {
        "random": {rows[index].task: why for index, why in sorted(obstacles.items())},
        "reference": {n: "it has no solve" for n in names if not manifest.tasks[n].solvable},
    }
    playable = [row for index, row in enumerate(rows) if index not in obstacles]
    rungs = [
        _Rung("null", "null", rows),
        _Rung("random", "random", playable, {"robot": EVERY_ROBOT, "move_arm": bool(move_arm)}),
        _Rung("reference", "reference", [r for r in rows if manifest.tasks[r.task].solvable]),
        *(_Rung(name, agent, rows, agent_args or {}) for name, agent in models.items()),
    ]
    folder = await asyncio.to_thread(_choose_folder, out, manifest.name)
    runs: dict[str, Run] = {}

    def so_far() -> Ladder:
        return Ladder(folder, manifest.name, runs, standings(names, runs, skipped, full_marks))

    for rung in (rung for rung in rungs if rung.rows):
        async with runner.prepare(
            target,
            rung.agent,
            tasks=rung.rows,
            seeds=seeds,
            group=group,
            parallel=parallel,
            out=folder / rung.folder,
            agent_args=rung.args,
            timeout=timeout,
            max_steps=max_steps,
            token_budget=token_budget,
            token=token,
            unisolated=unisolated,
        ) as sitting:
            await sitting.daemon.hide(folder.resolve(), *private)  # the reference's traces too
            if not (folder / REPORT).exists():
                await asyncio.to_thread(_write, so_far())
            if on_tier:
                on_tier(rung.name, sitting.writer.so_far())
            try:
                runs[rung.name] = await sitting.play(on_episode)
            except errors.Error as error:
                advice = f"What was played is kept in {folder}."
                raise errors.from_kind(errors.kind_of(error), f"{error} {advice}") from None
    await asyncio.to_thread(_write, result := so_far())
    return result


async def _models(
    agents: Iterable[str | Callable[..., Any]], args: Mapping[str, Any]
) -> dict[str, str | Callable[..., Any]]:
    """By name. One that cannot be set up is refused before any tier is played."""
    models = {}
    for agent in [agents] if isinstance(agents, str) or callable(agents) else agents:
        if agent not in BASELINES:
            async with contextlib.AsyncExitStack() as stack:
                _, record = await open_agent(agent, args, Secrets(), stack)
            if record.name in models:
                raise errors.InvalidArgument(f"Two of the agents are called {record.name}.")
            models[record.name] = agent
    if args and not models:
        raise errors.InvalidArgument("--agent-arg is for a model. Name one with --agent.")
    return models


async def _obstacles(
    daemon: Daemon,
    manifest: Manifest,
    rows: list[TaskRow],
    seed: int,
    move_arm: bool,
    parallel: int,
) -> dict[int, str]:
    """Why random play is skipped, by the row's index. Tools show only once a task has started."""
    agent = RandomAgent(move_arm=move_arm)
    kinds = [(row.task, json.dumps(row.args.get("tools"))) for row in rows]  # a row may list them
    reasons: dict[tuple[str, str], str | None] = {}

    async def look(pair: tuple[tuple[str, str], TaskRow]) -> None:
        kind, row = pair
        if physical_in(manifest, row.task):
            reasons[kind] = None if move_arm else "it would move a physical arm; see --move-arm"
            return
        reasons[kind] = None  # a task that does not start is played, and its errors are shown
        async with spare_session(daemon, seed, physical=False) as session:
            with contextlib.suppress(errors.TaskError, errors.Crashed, errors.InvalidArgument):
                await session.start(row.task, row.args)
                async with agent.moves(session.as_agent()) as moves:
                    reasons[kind] = moves.obstacle

    first = dict(zip(reversed(kinds), reversed(rows), strict=True))
    await each(first.items(), look, min(parallel, manifest.limits.sessions))
    return {index: why for index, kind in enumerate(kinds) if (why := reasons[kind])}


def _choose_folder(out: str | os.PathLike[str] | None, environment: str) -> Path:
    if out is None:
        stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{file_name(environment)}-ladder"
        names = (RUNS / f"{stem}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
        return next(name for name in names if not name.exists()).absolute()
    folder = Path(out).expanduser().absolute()
    try:
        if (folder / REPORT).exists():
            if json.loads((folder / REPORT).read_bytes())["format"] > FORMAT:
                raise errors.Unsupported(f"The ladder in {folder} is a newer capd's. Upgrade capd.")
        elif folder.exists() and {path.name for path in folder.iterdir()} - {"null"}:
            raise errors.InvalidArgument(
                f"{folder} holds other files, and no {REPORT}. Choose another --out."
            )
    except errors.Error:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise errors.InvalidArgument(f"{folder} is not a ladder's folder: {error}.") from None
    return folder


def _write(result: Ladder) -> None:
    report = result._report()
    report["complete"] &= bool(result.runs)
    try:
        disk.replace(result.folder / REPORT, json.dumps(report, indent=2).encode() + b"\n")
    except OSError as error:
        raise errors.FileError(f"{result.folder} cannot be written: {error.strerror}.") from None
