"""Plays an episode's actions again, in a new session with the same seed and task."""

import asyncio
import contextlib
import math
import os
from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from capd.capabilities.robot.client import Observation, RobotClient, Step
from capd.capabilities.robot.spaces import RobotSpec
from capd.client.daemon import Daemon
from capd.client.session import Session
from capd.core import errors
from capd.core.limits import MIB, require_positive
from capd.evals import folder
from capd.evals.replaying.replayer import reach_again
from capd.evals.results import Episode, Run
from capd.evals.robot import recording

_PARALLEL = 8
_CHUNK_STEPS = 200
_CHUNK_BYTES = 16 * MIB
_LIVE_CHUNKS_AHEAD = 8  # or the live clock would add late steps of its own
_TOLERANCE = 1e-6  # another processor may round differently


@dataclass(frozen=True)
class Moment:
    """An observation, and the step that followed it. The episode's last has no action."""

    observation: Observation
    action: Any = None
    """As it was applied: after clamping."""
    reward: float = 0.0


class Diverged(errors.WrongState):
    """A replay is not what was recorded."""

    step: int
    how: str


class Replay:
    """One episode, set up again and ready to be played once."""

    def __init__(
        self, episode: Episode, spec: RobotSpec, robot: RobotClient, recorded: recording.Recording
    ) -> None:
        self.spec = spec
        self._episode = episode
        self._robot = robot
        self._recorded = recorded
        self._playing: deque[asyncio.Task[Step]] = deque()
        self._begun = False

    @classmethod
    @contextlib.asynccontextmanager
    async def _of(
        cls, run: Run, episode: Episode, session: Session, name: str
    ) -> AsyncIterator["Replay"]:
        """For the robot of that name, in a session where the episode's task has just started."""
        robot = cast(RobotClient, session[name])
        spec, set_up = await robot.spec(), (await robot.state()).steps
        try:
            recorded = await asyncio.to_thread(recording.read, run.trace(episode), name, set_up)
        except errors.WrongState as error:
            raise errors.WrongState(f"{episode.id} cannot be replayed: {error}.") from None
        replay = cls(episode, spec, robot, recorded)
        try:
            yield replay
        finally:
            await replay._stop()

    def cameras(self, wanted: Iterable[str] | None = None) -> list[str]:
        """Those names, checked, or every camera's."""
        chosen = list(dict.fromkeys(self.spec.cameras if wanted is None else wanted))
        for camera in set(chosen) - set(self.spec.cameras):
            raise errors.unknown("camera", camera, self.spec.cameras)
        return chosen

    async def moments(
        self, *, cameras: Iterable[str] | None = None, every: int = 1
    ) -> AsyncIterator[Moment]:
        """Each step's. Frames come with the first, with one in `every`, and with the last.

        Raises `WrongState` where a state differs from the one that was recorded.
        """
        require_positive("every", every, whole=True)
        chosen, recorded = self.cameras(cameras), self._recorded
        if self._begun:
            raise errors.WrongState("This replay has been played. Open the episode again.")
        self._begun = True
        observation = await self._robot.observe(cameras=chosen)
        size = sum(getattr(value, "nbytes", 0) for value in observation.values())
        length = min(math.ceil(_CHUNK_BYTES / max(size, 1)), _CHUNK_STEPS)
        taken = 0
        async for step in self._steps(length, chosen, every):
            yield Moment(observation, step.action, step.reward)
            observation, taken = step.observation, taken + 1
            if part := _differing(recorded.states.get(taken, {}), observation):
                raise self._diverged(taken, f"{part!r} differs after step {taken}")
        if taken < len(recorded.actions):
            raise self._diverged(taken, f"it ends after {taken} of {len(recorded.actions)} steps")
        yield Moment(observation)

    async def _steps(self, length: int, cameras: list[str], every: int) -> AsyncIterator[Step]:
        actions, playing = self._recorded.actions, self._playing
        starts = deque(range(0, len(actions), length))
        ahead = _LIVE_CHUNKS_AHEAD if self.spec.clock == "live" else 2
        while starts or playing:
            while starts and len(playing) < ahead:
                start = starts.popleft()
                chunk = actions[start : start + length]
                drawn = [at for at in range(len(chunk)) if (start + at + 1) % every == 0]
                drawn += [] if starts else [-1]
                call = self._robot.play(chunk, cameras=cameras, history=True, frames_at=drawn)
                playing.append(asyncio.create_task(call))
            played = await playing[0]
            playing.popleft()
            for step in played.history:
                yield step
            if played.terminated or played.truncated:
                return

    async def _stop(self) -> None:
        for task in self._playing:
            task.cancel()
        await asyncio.gather(*self._playing, return_exceptions=True)

    def _diverged(self, step: int, how: str) -> Diverged:
        error = Diverged(
            f"The replay of {self._episode.id} is not what was recorded: {how}. The environment "
            "has changed, or its seed does not decide all that happens in it."
        )
        error.step, error.how = step, how
        return error


class Replayer:
    """A run, and a daemon that serves its environment."""

    def __init__(self, run: Run, daemon: Daemon, robot: str, parallel: int, move_arm: bool) -> None:
        self.run = run
        self.parallel = parallel
        """How many episodes are best replayed at once."""
        self._daemon = daemon
        self._robot = robot
        self._move_arm = move_arm

    def with_the_robot(self, episodes: Iterable[Episode]) -> list[Episode]:
        """An environment's other tasks may never have touched it. This reads their traces."""
        return [
            episode
            for episode in episodes
            if any(line.get("capability") == self._robot for line in self.run.trace(episode))
        ]

    @contextlib.asynccontextmanager
    async def open(self, episode: Episode) -> AsyncIterator[Replay]:
        """Starts the episode's task in a new session that has its seed."""
        async with self._daemon.session(episode.seed, physical=self._move_arm) as session:
            await session.start(episode.task, episode.args)
            async with Replay._of(self.run, episode, session, self._robot) as replay:
                yield replay


@contextlib.asynccontextmanager
async def replaying(
    run: Run | str | os.PathLike[str],
    target: Daemon | str | os.PathLike[str] | None = None,
    *,
    robot: str | None = None,
    move_arm: bool = False,
    token: str | None = None,
) -> AsyncIterator[Replayer]:
    """`target` is the run's environment, by default the file that it was played from.

    A robot on the live clock may be a physical one, so it is moved only if `move_arm` is set.
    """
    run = run if isinstance(run, Run) else await asyncio.to_thread(folder.load, run)
    plan = folder.read_plan(run.folder)
    name = only_robot(plan.environment.capabilities, robot)
    async with contextlib.AsyncExitStack() as stack:
        unisolated = plan.isolation == "none" and not isinstance(target, Daemon)  # no agent runs
        daemon = await reach_again(plan, target, token, unisolated, stack)
        manifest = await daemon.manifest()
        if not move_arm and name in manifest.capabilities and manifest.capabilities[name].physical:
            raise errors.WrongState(
                f"{name} is a physical arm, and a replay moves it. To go ahead, add --move-arm."
            )
        async with daemon.session(physical=move_arm) as session:
            spec = await cast(RobotClient, session[name]).spec()
        if spec.clock == "live" and not move_arm:
            raise errors.WrongState(
                f"The robot {spec.name} is on the live clock. If it is a physical one, a replay "
                "moves it. To go ahead, add --move-arm."
            )
        parallel = min(manifest.limits.sessions, os.cpu_count() or 1, _PARALLEL)
        yield Replayer(run, daemon, name, 1 if spec.clock == "live" else parallel, move_arm)


def only_robot(capabilities: Mapping[str, str], wanted: str | None) -> str:
    robots = [name for name, kind in capabilities.items() if kind == "robot"]
    if not robots:
        raise errors.InvalidArgument("This run's environment has no robot to replay.")
    if wanted is None and len(robots) > 1:
        raise errors.InvalidArgument(f"Choose a robot with --robot: {' or '.join(robots)}.")
    if wanted is not None and wanted not in robots:
        raise errors.unknown("robot", wanted, robots)
    return wanted or robots[0]


def _differing(recorded: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    return next((part for part in recorded if not _same(recorded[part], now.get(part))), None)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray | np.generic):
        close = np.shape(other) == one.shape
        return close and np.allclose(one, other, _TOLERANCE, _TOLERANCE, equal_nan=True)
    if isinstance(one, dict) and isinstance(other, dict):
        return not _differing(one, other)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)
