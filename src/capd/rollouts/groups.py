"""Playing one task and seed several times, and comparing the rewards."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.core import errors
from capd.core.answer import Answer, Message, Tokens
from capd.evals.faults import explain
from capd.evals.plan import Slot, TaskLimits, file_name
from capd.evals.playing import Play
from capd.evals.results import Episode
from capd.evals.scores import advantages
from capd.evals.secrets import Secrets
from capd.harnesses.agents.base import Agent, Budget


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


@dataclass
class GroupPlayer:
    """Plays groups on one daemon, with at most `parallel` sessions open among them all."""

    daemon: Daemon
    manifest: Manifest
    agent: Agent
    agent_name: str
    size: int
    parallel: int
    scale: bool = True
    timeout: float | None = None
    max_steps: int | None = None
    secrets: Secrets = field(default_factory=Secrets)

    def __post_init__(self) -> None:
        most = getattr(self.agent, "max_parallel", None) or self.parallel
        self._places = asyncio.Semaphore(min(self.parallel, most, self.manifest.limits.sessions))
        self._budget = Budget()
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def play(self, row: TaskRow, index: int, seed: int) -> Group:
        """A failed episode is a result. A lost daemon and a spent quota are raised."""
        name = f"{file_name(row.task)}-r{index}-s{seed}"
        slots = [Slot(f"{name}-a{n}", name, row.task, row.args, seed, n) for n in range(self.size)]
        playing = [asyncio.create_task(self._play(slot)) for slot in slots]
        try:
            played = await asyncio.gather(*playing)
        finally:
            await stop(playing)
        values = advantages((episode.reward for episode, _ in played), self.scale)
        rollouts = [
            Rollout(
                **vars(episode) | {"advantage": value, "trace": ""},
                messages=answer.messages,
                sequences=answer.sequences,
            )
            for (episode, answer), value in zip(played, values, strict=True)
        ]
        return Group(row.task, row.args, seed, rollouts)

    async def _play(self, slot: Slot) -> tuple[Episode, Answer]:
        task = self.manifest.tasks[slot.task]
        limits = TaskLimits(self.timeout or task.timeout, self.max_steps or task.max_steps)
        play = Play(slot, self._lost)
        async with self._places:
            try:
                async with self.daemon.session(slot.seed) as play.session:
                    await play.run(self.agent, limits, self._budget)
            except errors.Error as error:
                play.error = explain(error)
        self._budget.check()
        answer = play.outcome.answer if play.outcome else Answer()
        return play.episode(self.agent_name, self.secrets), answer


async def stop(tasks: "list[asyncio.Task[Any]]") -> None:
    """Cancels them, and waits until each has cleaned up."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
