"""An async stream of graded groups, which plays only a little ahead of its reader."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias

from capd.client.daemon import Daemon
from capd.client.records import TaskRow
from capd.core import errors
from capd.core.limits import require_positive
from capd.core.opening import Opening
from capd.evals.agents import open_agent
from capd.evals.plan import checked_seeds
from capd.evals.rows import Tasks, chosen_rows
from capd.evals.runtimes.local import LocalStation
from capd.evals.runtimes.station import Player
from capd.evals.secrets import Secrets
from capd.evals.targets import Target
from capd.evals.writer import RUNS
from capd.harnesses.agents.base import Budget
from capd.rollouts.groups import Group, GroupPlayer

_Job: TypeAlias = tuple[TaskRow, int, int]


class Stream:
    """What `stream` gives. `async for` takes its groups, in the order in which they end."""

    def __init__(
        self,
        player: GroupPlayer,
        jobs: Iterator[_Job],
        ahead: int,
        stack: contextlib.AsyncExitStack,
    ) -> None:
        self._player = player
        self._jobs = jobs
        self._ahead = ahead
        self._stack = stack
        self._playing: list[asyncio.Task[Group]] = []

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Group:
        self._fill(max(self._ahead, 1))
        while not (ended := next((task for task in self._playing if task.done()), None)):
            if not self._playing:
                raise StopAsyncIteration
            await asyncio.wait(self._playing, return_when=asyncio.FIRST_COMPLETED)
        self._playing.remove(ended)
        group = ended.result()
        self._fill(self._ahead)
        return group

    async def close(self) -> None:
        """Drops the groups that were not taken, and closes their sessions."""
        playing, self._playing, self._jobs = self._playing, [], iter(())
        for task in playing:
            task.cancel()
        try:
            await asyncio.gather(*playing, return_exceptions=True)
        finally:
            await self._stack.aclose()

    def _fill(self, count: int) -> None:
        while len(self._playing) < count and (job := next(self._jobs, None)):
            self._playing.append(asyncio.create_task(self._player.play(*job)))


def stream(
    target: Target,
    agent: str | Callable[..., Any],
    *,
    tasks: Tasks | None = None,
    seeds: Iterable[int] = (0,),
    group: int = 8,
    ahead: int = 4,
    parallel: int = 32,
    scale: bool = True,
    agent_args: Mapping[str, Any] | None = None,
    timeout: float | None = None,
    max_steps: int | None = None,
    token: str | None = None,
    unisolated: bool = False,
) -> Opening[Stream]:
    """For each seed, plays each task `group` times. `seeds` may be endless.

    At most `ahead` groups are in play or waiting to be taken; with 0, one is played only when it
    is asked for. `scale` is that of `capd.evals.advantages`, and the rest is as in
    `capd.evals.run`. Nothing is written to the disk.
    """

    async def opened() -> Stream:
        require_positive("group", group, whole=True)
        require_positive("parallel", parallel, whole=True)
        if type(ahead) is not int or ahead < 0:
            raise errors.InvalidArgument(f"ahead is a whole number from 0 up, not {ahead!r}.")
        if timeout is not None:
            require_positive("timeout", timeout)
        if max_steps is not None:
            require_positive("max_steps", max_steps, whole=True)
        if not isinstance(seeds, Iterable) or isinstance(seeds, str | list | tuple | range):
            checked_seeds(seeds[:1000] if isinstance(seeds, range) else seeds)  # others, when drawn
        async with contextlib.AsyncExitStack() as stack:
            secrets = Secrets()
            acting, record = await open_agent(agent, agent_args or {}, secrets, stack)
            player = Player(acting, record.name, secrets, Budget())
            station = await LocalStation.open(target, token, unisolated, player, stack)
            rows = await task_rows(station.daemon, tasks, "tasks")
            if check := getattr(acting, "check_tasks", None):
                check(station.manifest, sorted({row.task for row in rows}))
            groups = GroupPlayer(
                station=station,
                player=player,
                size=group,
                parallel=parallel,
                scale=scale,
                timeout=timeout,
                max_steps=max_steps,
            )
            jobs = (
                (row, index, checked_seeds([seed])[0])
                for seed in seeds
                for index, row in enumerate(rows)
            )
            return Stream(groups, jobs, ahead, stack.pop_all())

    return Opening(opened())


async def task_rows(daemon: Daemon, tasks: Tasks | None, what: str) -> list[TaskRow]:
    """The checked rows of a file, of a list or of the environment.

    No agent can then read the file, or the answers in earlier runs.
    """
    rows, private = await chosen_rows(daemon, await daemon.manifest(), tasks, what)
    await daemon.hide(*private, *([RUNS.resolve()] if RUNS.is_dir() else []))
    return rows
