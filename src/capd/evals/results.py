"""A run's episodes, and what they add up to."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from capd.evals import traces
from capd.evals.plan import Plan
from capd.evals.scores import Score, advantages, score


@dataclass(frozen=True, kw_only=True)
class Episode:
    """One line of episodes.jsonl. docs/run-folder.md describes the fields."""

    id: str
    group: str
    task: str
    args: dict[str, Any]
    seed: int
    attempt: int
    agent: str
    status: Literal["graded", "error"]
    reward: float | None
    error: str | None = None
    reason: str = ""
    graded_by: Literal["task", "operator"] | None = None
    parts: list[dict[str, Any]] = field(default_factory=list)
    answer: str = ""
    stop_reason: str | None = None
    stop_detail: str | None = None
    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    started: str = ""
    seconds: float = 0.0
    trace: str = ""
    daemon: str | None = None
    replays: int = 0
    advantage: float | None = None
    """Not in the line, since it is known only once the whole group has been played."""

    def __post_init__(self) -> None:
        if (self.status == "error") != (self.reward is None):
            raise ValueError("a graded episode has a reward, and an error has none")


class Run:
    """A run as it stood when it was read."""

    def __init__(self, folder: Path, plan: Plan, episodes: Iterable[Episode]) -> None:
        self.folder = folder
        self.environment = plan.environment.name
        self.agent = plan.agent.name
        self.isolation = plan.isolation
        self.planned = plan.size
        """How many episodes the whole run has."""
        self.groups = _grouped(plan, episodes)
        self.episodes = [episode for group in self.groups.values() for episode in group]
        """In the order of the tasks, then the seeds, then the attempts."""
        self._tasks = list(dict.fromkeys(row.task for row in plan.tasks))

    def __repr__(self) -> str:
        return f"<capd.evals.Run {self.folder}: {len(self.episodes)} of {self.planned} episodes>"

    @property
    def complete(self) -> bool:
        """Whether every episode has been played and graded."""
        return len(self.episodes) == self.planned and not self.overall.errors

    @functools.cached_property
    def summary(self) -> dict[str, Score]:
        """A score for each task, by name."""
        by_task: dict[str, list[list[Episode]]] = {task: [] for task in self._tasks}
        for group in self.groups.values():
            by_task[group[0].task].append(group)
        return {task: _score(groups) for task, groups in by_task.items()}

    @functools.cached_property
    def overall(self) -> Score:
        """The score of all episodes together."""
        return _score(self.groups.values())

    def trace(self, episode: Episode) -> Iterator[dict[str, Any]]:
        """The lines of an episode's trace, with their blobs read back in."""
        return traces.read(self.folder, episode.id)

    def _report(self) -> dict[str, Any]:
        return {
            "folder": str(self.folder),
            "environment": self.environment,
            "agent": self.agent,
            "isolation": self.isolation,
            "planned": self.planned,
            "complete": self.complete,
            "overall": vars(self.overall),
            "summary": {task: vars(score) for task, score in self.summary.items()},
        }


def _grouped(plan: Plan, episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    by_id = {episode.id: episode for episode in episodes}
    groups: dict[str, list[Episode]] = defaultdict(list)
    for slot in plan.slots() if by_id else ():
        if slot.id in by_id:
            groups[slot.group].append(by_id[slot.id])
    for group in groups.values():
        if len(group) == plan.group:
            values = advantages(episode.reward for episode in group)
            group[:] = map(_with_advantage, group, values)
    return dict(groups)


def _with_advantage(episode: Episode, advantage: float | None) -> Episode:
    """`dataclasses.replace` would be a third of the time that a large run takes to open."""
    twin = object.__new__(Episode)
    vars(twin).update(vars(episode), advantage=advantage)
    return twin


def _score(groups: Iterable[list[Episode]]) -> Score:
    return score([episode.reward for episode in group] for group in groups)
