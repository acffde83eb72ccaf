"""Shares an environment's tasks out among daemons, and gathers what is found."""

import contextlib
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import replace

from capd.client.records import TaskRow
from capd.core import errors
from capd.core.grade import Grade
from capd.core.limits import require_positive
from capd.evals.checking.examination import Examination
from capd.evals.checking.findings import Finding, Ledger, Report
from capd.evals.checking.scene import Scene
from capd.evals.checking.trials import Bench, Broken, Case, Settings
from capd.evals.concurrency import each
from capd.evals.plan import checked_seeds
from capd.evals.rows import Tasks, chosen_rows
from capd.evals.sparing import physical_in
from capd.evals.targets import Target, reach

_TASKS_FOR_A_DAEMON = 8
_MOST_DAEMONS = 8
_WITNESSED = 16  # at a time, since a scene may hold many files


async def check(
    target: Target,
    *,
    tasks: Tasks | None = None,
    seeds: Iterable[int] = range(3),
    full_marks: float = 1.0,
    floor: float = 0.0,
    daemons: int | None = None,
    move_arm: bool = False,
    token: str | None = None,
    unisolated: bool = False,
    on_task: Callable[[str, list[Finding]], object] | None = None,
) -> Report:
    """Plays an environment to find its faults. `target` and `tasks` are as in `capd.evals.run`.

    The reference must score `full_marks`, and doing nothing at most `floor`. Nothing moves a
    physical arm unless `move_arm` is set. `on_task` is called as each task is finished.
    """
    settings = Settings(
        checked_seeds(seeds), Grade(full_marks).reward, Grade(floor).reward, move_arm
    )
    if settings.floor >= settings.full_marks:
        raise errors.InvalidArgument(f"The floor, {floor:g}, must be below full marks.")
    if daemons is not None:
        require_positive("daemons", daemons, whole=True)

    @contextlib.asynccontextmanager
    async def fresh() -> AsyncIterator[Bench]:
        async with contextlib.AsyncExitStack() as stack:
            daemon, _ = await reach(target, token, unisolated, stack)
            await daemon.hide(*private)
            yield replace(bench, daemon=daemon)

    async with contextlib.AsyncExitStack() as stack:
        daemon, source = await reach(target, token, unisolated, stack)
        manifest = await daemon.manifest()
        rows, private = await chosen_rows(daemon, manifest, tasks)
        await daemon.hide(*private)
        bench = Bench(daemon, manifest, settings)
        if (source or str(target).startswith("image:")) and not bench.single_things:
            bench = replace(bench, fresh=fresh)
        by_task: dict[str, list[TaskRow]] = defaultdict(list)
        for row in rows:
            by_task[row.task].append(row)
        ledgers = {name: Ledger(name) for name in by_task}
        for name in ledgers:
            if physical_in(manifest, name) and not move_arm:
                ledgers[name].skip("all", "it would move a physical arm; see --move-arm")
                del by_task[name]
        if not by_task:
            raise errors.WrongState(
                "Nothing was checked: every task would move a physical arm. Check the same tasks "
                "on Robot.sim or, with the arm's reach clear, add --move-arm."
            )

        async def examine(lane: int) -> None:
            names = list(by_task)[lane::lanes]
            firsts = [Case(by_task[name][0], settings.seeds[0]) for name in names]
            async with fresh() if lane else contextlib.nullcontext(bench) as own:
                for index, name in enumerate(names):
                    if index % _WITNESSED == 0:
                        witnesses = await _witness(bench, firsts[index : index + _WITNESSED])
                    examination = Examination(own, by_task[name], ledgers[name])
                    await examination.run(witnesses.pop(name, None))
                    if on_task:
                        on_task(name, ledgers[name].findings)

        enough = -(-len(by_task) // _TASKS_FOR_A_DAEMON)
        lanes = min(daemons or min(enough, os.cpu_count() or 1, _MOST_DAEMONS), len(by_task))
        lanes = lanes if bench.fresh else 1
        await each(range(lanes), examine, lanes)
    return Report(
        manifest.name,
        list(ledgers),
        [finding for ledger in ledgers.values() for finding in ledger.findings],
        [skip for ledger in ledgers.values() for skip in ledger.skipped],
        settings.sessions,
    )


async def _witness(bench: Bench, cases: list[Case]) -> dict[str, Scene]:
    """Each task's scene in another process, and in the opposite order.

    That shows what differs between runs, and what one task's setup leaves for another's.
    """
    scenes = {}
    if bench.fresh:
        async with bench.fresh() as other:
            for case in reversed(cases):
                with contextlib.suppress(Broken):  # its examination says so
                    scenes[case.row.task] = await other.scene(case)
    return scenes
