"""The episodes that a check plays: one at a time, so that each follows the last in its worker."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Prompt
from capd.core.grade import Grade
from capd.evals.acting import Outcome, act
from capd.evals.checking.scene import Scene, now, take_scene
from capd.evals.plan import Slot
from capd.evals.scores import ROUNDING
from capd.evals.sparing import spare_session
from capd.harnesses.agents.base import AGENT_SEED, Agent, Budget

_LOOKING_SECONDS = 600.0  # the daemon's clock also runs while the scene is read


@dataclass(frozen=True)
class Case:
    row: TaskRow
    seed: int


class Broken(Exception):
    """A task's code raised, or the world that it asked for failed."""

    def __init__(self, case: Case, message: str) -> None:
        super().__init__(message)
        self.case = case


@dataclass
class Settings:
    seeds: list[int]
    full_marks: float
    floor: float
    move_arm: bool
    sessions: int = 0
    """How many have been opened."""
    cleared: set[str] = field(default_factory=set)
    """Task code that was played over and over, and showed no fault."""

    def passes(self, reward: float) -> bool:
        return reward >= self.full_marks - ROUNDING

    def scores(self, reward: float) -> bool:
        return reward > self.floor + ROUNDING


@dataclass
class Trial:
    """A session whose task has started."""

    case: Case
    session: Session
    prompt: Prompt
    timeout: float
    began: tuple[float, float]

    async def scene(self, settle: bool = False) -> Scene:
        return await take_scene(self.session, self.prompt, self.began, settle)

    async def play(self, agent: Agent, attempt: int = 0) -> Outcome:
        AGENT_SEED.set(Slot("", "", "", {}, self.case.seed, attempt).agent_seed)
        never: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        return await act(agent, self.session, self.prompt, self.timeout, never, Budget())

    async def grade(self, answer: str) -> Grade:
        try:
            return await self.session.grade(answer)
        except errors.TaskError as error:
            given = f"the answer {str(answer)!r:.80}" if answer else "an empty answer"
            raise Broken(self.case, f"On {given}, {error}") from None

    async def reward(self, answer: str) -> float | None:
        """None if the grader raises."""
        with contextlib.suppress(Broken):
            return (await self.grade(answer)).reward
        return None


@dataclass(frozen=True)
class Bench:
    """A daemon that nothing else is played on meanwhile."""

    daemon: Daemon
    manifest: Manifest
    settings: Settings
    fresh: Callable[[], contextlib.AbstractAsyncContextManager["Bench"]] | None = None
    """Starts another, in which nothing has been played. None if the daemon is not ours."""

    @property
    def single_things(self) -> set[str]:
        """The capabilities of which there is one for all: an arm, a display outside the sandbox."""
        return {
            name
            for name, info in self.manifest.capabilities.items()
            if info.physical or (info.kind == "desktop" and not info.endpoints)
        }

    @contextlib.asynccontextmanager
    async def trial(self, case: Case) -> AsyncIterator[Trial]:
        timeout, began = self.manifest.tasks[case.row.task].timeout, now()
        self.settings.sessions += 1
        async with spare_session(self.daemon, case.seed, self.settings.move_arm) as session:
            try:
                prompt = await session.start(
                    case.row.task, case.row.args, timeout=timeout + _LOOKING_SECONDS
                )
                yield Trial(case, session, prompt, timeout, began)
            except (errors.Unavailable, errors.SessionClosed, errors.Unsupported):
                raise  # no fault of the task's
            except errors.Error as error:
                raise Broken(case, str(error)) from None

    async def scene(self, case: Case, settle: bool = False) -> Scene:
        async with self.trial(case) as trial:
            return await trial.scene(settle)


def repeats(least: int, most: int, seconds: float) -> Iterator[int]:
    """More than `least` only while it is cheap."""
    deadline = time.monotonic() + seconds
    for count in range(most):
        if count >= least and time.monotonic() > deadline:
            return
        yield count
