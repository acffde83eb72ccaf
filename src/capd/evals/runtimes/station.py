"""A station is one daemon with agents beside it: in this process, or in an actor on a Ray node."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.core import errors
from capd.core.answer import Answer
from capd.evals.plan import Slot, Source, TaskLimits
from capd.evals.results import Episode
from capd.evals.secrets import Secrets
from capd.harnesses.agents.base import Agent, Budget


@dataclass(frozen=True)
class Player:
    """The agent of a run, and what its episodes share."""

    agent: Agent
    name: str
    secrets: Secrets
    budget: Budget


@dataclass(frozen=True)
class Played:
    episode: Episode
    trace: AsyncIterator[Mapping[str, Any]]
    interrupted: bool
    """It has no grade because its daemon went away."""
    answer: Answer | None = None
    """With its conversation, if the agent ran in this process."""


class Station(Protocol):
    name: str
    manifest: Manifest
    source: Source | None
    lost: asyncio.Future[str]
    """Resolves, with the reason, when the daemon is gone."""

    @property
    def daemon(self) -> Daemon | None:
        """None if this process cannot reach it."""

    async def check_tasks(self, rows: Sequence[TaskRow]) -> list[dict[str, Any] | errors.Error]: ...

    async def prepared(self, rows: Sequence[TaskRow]) -> list[bool]:
        """For each row, whether the daemon has the files that the task's `prepare` makes."""

    async def hide(self, paths: Sequence[Path]) -> None: ...

    def play(
        self, slot: Slot, limits: TaskLimits
    ) -> contextlib.AbstractAsyncContextManager[Played]:
        """Raises `DaemonFull` or `Unavailable` if no session opens, and `Crashed` if the station
        itself dies before the trace has been read, which must happen inside the block."""


@dataclass(frozen=True)
class Place:
    """Where a station comes from, at first and after each loss."""

    open: Callable[[contextlib.AsyncExitStack], Awaitable[Station]]
    patience: float | None
    """How many seconds a run with no other daemon waits for it to return. None: it never does."""
    optional: bool = False
    """The run may start without it, or without any one other in its stead."""
