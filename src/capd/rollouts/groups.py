"""Playing one task and seed several times, and comparing the rewards."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from capd.client.records import TaskRow
from capd.core import errors
from capd.core.answer import Answer, Message, Tokens
from capd.evals.plan import Slot, TaskLimits, file_name
from capd.evals.results import Episode
from capd.evals.runtimes.local import LocalStation
from capd.evals.runtimes.station import Player
from capd.evals.scores import advantages

T = TypeVar("T")

_FULL_NOTICE_SECONDS = 5.0
_FULL_SECONDS = 1800.0

log = logging.getLogger("capd.rollouts")


@dataclass(frozen=True, kw_only=True)
class Rollout(Episode):
    """An episode, with what a run would keep in its trace."""

    messages: list[Message] = field(default_factory=list, repr=False)
    sequences: list[Tokens] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Group:
    """Every attempt at one task and seed."""

    task: str
    args: dict[str, Any]
    seed: int
    rollouts: list[Rollout]

    @property
    def rewards(self) -> list[float | None]:
        """`None` stands for an error."""
        return [rollout.reward for rollout in self.rollouts]

    @property
    def advantages(self) -> list[float | None]:
        return [rollout.advantage for rollout in self.rollouts]

    @property
    def has_spread(self) -> bool:
        """Whether its rewards differ. If not, there is nothing to learn from it."""
        return any(self.advantages)


@dataclass(kw_only=True)
class GroupPlayer:
    """Plays groups on one daemon, with at most `parallel` sessions open among them all."""

    station: LocalStation
    player: Player
    size: int
    parallel: int
    scale: bool = True
    timeout: float | None = None
    max_steps: int | None = None

    def __post_init__(self) -> None:
        most = getattr(self.player.agent, "max_parallel", None) or self.parallel
        sessions = self.station.manifest.limits.sessions
        self._places = asyncio.Semaphore(min(self.parallel, most, sessions))
        self._last_played = time.monotonic()
        self._told_full = False

    async def play(self, row: TaskRow, index: int, seed: int) -> Group:
        """A failed episode is a result. A lost daemon and a spent quota are raised."""
        name = f"{file_name(row.task)}-r{index}-s{seed}"
        slots = [Slot(f"{name}-a{n}", name, row.task, row.args, seed, n) for n in range(self.size)]
        played = await all_of(map(self._play, slots))
        values = advantages((episode.reward for episode, _ in played), self.scale)
        rollouts = [
            Rollout(
                **vars(replace(episode, advantage=value, trace="")),
                messages=answer.messages,
                sequences=answer.sequences,
            )
            for (episode, answer), value in zip(played, values, strict=True)
        ]
        return Group(row.task, row.args, seed, rollouts)

    async def _play(self, slot: Slot) -> tuple[Episode, Answer]:
        task = self.station.manifest.tasks[slot.task]
        limits = TaskLimits(self.timeout or task.timeout, self.max_steps or task.max_steps)
        async with self._places:
            began = time.monotonic()
            while True:
                self.player.budget.check()
                try:
                    async with self.station.play(slot, limits) as played:
                        self._last_played = time.monotonic()
                    break
                except errors.DaemonFull as full:
                    await self._wait(full, time.monotonic() - max(began, self._last_played))
        if played.interrupted:
            lost = self.station.lost  # a daemon that drains still answers
            leaving = f"{self.station.name} is shutting down: {played.episode.error}"
            raise errors.Unavailable(lost.result() if lost.done() else leaving)
        if played.episode.error:
            self.player.budget.check()
        return played.episode, Answer() if played.answer is None else played.answer

    async def _wait(self, full: errors.DaemonFull, waited: float) -> None:
        if waited > _FULL_SECONDS:
            raise errors.DaemonFull(f"After {waited:.0f} s of waiting: {full}") from None
        if waited > _FULL_NOTICE_SECONDS and not self._told_full:
            self._told_full = True
            log.warning("Waiting: every session of %s is taken.", self.station.name)
        await asyncio.sleep(0.2)


async def all_of(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """A failure stops the rest. Each is cancelled only once, so it can close its session."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
