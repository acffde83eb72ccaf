"""Replays a run's episodes, each in a fresh session with its seed, task and limits."""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from capd.client.daemon import Daemon
from capd.client.records import Manifest
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer
from capd.core.limits import require_positive
from capd.evals import folder, runner
from capd.evals.concurrency import each
from capd.evals.likeness import Likeness
from capd.evals.plan import Plan
from capd.evals.replaying.performing import Difference, Performance
from capd.evals.replaying.script import Script, Unreplayable, read_script
from capd.evals.results import Episode, Run
from capd.evals.scores import ROUNDING
from capd.evals.sparing import physical_in, spare_session
from capd.evals.targets import Target, reach

_SPARE_SECONDS = 600.0  # a replay is not to fail for a slower machine
_PAUSES_SECONDS = 0.05


@dataclass(frozen=True, kw_only=True)
class Replayed:
    """What came of playing one episode again."""

    episode: str
    status: Literal["same", "differs", "unreplayable"]
    recorded_reward: float | None
    reward: float | None = None
    """The new grade's. None if there is none."""
    step: int | None = None
    """The first of the agent's calls that differs, from 1. 0 is the prompt."""
    action: str | None = None
    """That call in a few words, or "the prompt" or "the grade"."""
    detail: str = ""
    """How it differs, as the recorded value and then the new one; or why it cannot be replayed."""

    def __str__(self) -> str:
        if self.status == "unreplayable":
            return f"{self.episode} cannot be replayed: {self.detail.rstrip('.')}."
        was, now = ("none" if r is None else f"{r:g}" for r in (self.recorded_reward, self.reward))
        if self.status == "same":
            return f"{self.episode} replays as it was recorded, with a reward of {now}."
        where = f"step {self.step} ({self.action})" if self.step else self.action
        detail = self.detail.rstrip(".")
        return f"{self.episode} first differs at {where}: {detail}. Reward: {was}, then {now}."


async def replay(
    run: Run | str | os.PathLike[str],
    target: Target | None = None,
    *,
    episodes: Iterable[Episode | str] | None = None,
    parallel: int | None = None,
    move_arm: bool = False,
    token: str | None = None,
    unisolated: bool = False,
    on_episode: Callable[[Replayed], object] | None = None,
) -> list[Replayed]:
    """Plays the actions of `episodes`, by default the graded ones, and grades them again.

    `target` is by default the file that the run was played from. A physical arm moves only if
    `move_arm` is set. The run's folder is not changed.
    """
    run = run if isinstance(run, Run) else await asyncio.to_thread(folder.load, run)
    chosen = choose(run, episodes)
    if parallel is not None:
        require_positive("parallel", parallel, whole=True)
    plan = folder.read_plan(run.folder)
    async with contextlib.AsyncExitStack() as stack:
        daemon = await reach_again(plan, target, token, unisolated, stack)
        await daemon.hide(run.folder.resolve())  # as it was from the agent
        manifest = await daemon.manifest()
        player, results = _Player(run, plan, daemon, manifest, move_arm), {}

        async def play(episode: Episode) -> None:
            results[episode.id] = result = await player.play(episode)
            if on_episode:
                on_episode(result)

        at_once = parallel or (1 if move_arm else runner.PARALLEL)
        await each(chosen, play, min(at_once, manifest.limits.sessions))
    return [results[episode.id] for episode in chosen]


def choose(run: Run, wanted: Iterable[Episode | str] | None) -> list[Episode]:
    if wanted is None:
        return [episode for episode in run.episodes if episode.status == "graded"]
    known = {episode.id: episode for episode in run.episodes}
    listed = [wanted] if isinstance(wanted, str | Episode) else wanted
    names = dict.fromkeys(one.id if isinstance(one, Episode) else one for one in listed)
    for name in names.keys() - known.keys():
        raise errors.unknown("episode", name, known)
    return [known[name] for name in names]


async def reach_again(
    plan: Plan,
    target: Target | None,
    token: str | None,
    unisolated: bool,
    stack: contextlib.AsyncExitStack,
) -> Daemon:
    """A daemon that serves a run's environment."""
    if target is None:
        source = plan.environment.source
        if not (source and os.path.isfile(source.path)):
            where = f"{source.path}, which is gone" if source else "a daemon that was running"
            raise errors.NotFound(
                f"This run was played on {where}. Name its environment file or URL with --target."
            )
        target = source.path
    daemon, _ = await reach(target, token, unisolated, stack)
    if (name := (await daemon.manifest()).name) != plan.environment.name:
        raise errors.InvalidArgument(
            f"The run is of {plan.environment.name!r}, but the target serves {name!r}."
        )
    return daemon


@dataclass(frozen=True)
class _Player:
    run: Run
    plan: Plan
    daemon: Daemon
    manifest: Manifest
    move_arm: bool

    async def play(self, episode: Episode) -> Replayed:
        try:
            try:
                script = await asyncio.to_thread(read_script, self.run.trace(episode))
            except errors.InvalidArgument as error:
                raise Unreplayable(f"its trace has a gap. {error}") from None
            except (KeyError, TypeError, AttributeError) as error:
                raise Unreplayable(f"its trace is damaged ({error!r})") from None
            if episode.task not in self.manifest.tasks:
                raise Unreplayable(f"the environment no longer has the task {episode.task}")
            if physical_in(self.manifest, episode.task) and not self.move_arm:
                raise Unreplayable("it would move a physical arm. To go ahead, add --move-arm")
            result = await self._once(episode, script, paced=False)
            # A pause may have been what let a server start or a page change.
            if result.status == "differs" and result.step != 0 and not self.move_arm:
                busy = sum(action.ended - action.began for action in script.actions)
                if (script.ended or 0) - script.began - busy > _PAUSES_SECONDS:
                    return await self._once(episode, script, paced=True)
            return result
        except Unreplayable as reason:
            return Replayed(
                episode=episode.id,
                status="unreplayable",
                recorded_reward=episode.reward,
                detail=str(reason),
            )

    async def _once(self, episode: Episode, script: Script, paced: bool) -> Replayed:
        limits, reward = self.plan.limits[episode.task], None
        since = datetime.fromisoformat(episode.started).timestamp()
        async with spare_session(self.daemon, episode.seed, self.move_arm) as session:
            try:
                prompt = await session.start(
                    episode.task,
                    episode.args,
                    timeout=limits.timeout + _SPARE_SECONDS,
                    max_steps=limits.max_steps,
                )
            except (errors.TaskError, errors.InvalidArgument) as error:
                raise Unreplayable(f"its task does not start: {error}") from None
            how = Likeness(since, time.time()).values(script.prompt, prompt)
            acted = await self._act(session, episode, script, since, paced)
            found = Difference(0, "the prompt", how) if how else acted
            answer = Answer(
                script.answer,
                messages=script.answer.messages,
                input_tokens=episode.input_tokens,
                output_tokens=episode.output_tokens,
                stop_reason=script.answer.stop_reason,
            )
            try:
                grade = await session.grade(answer)
                reward, how = grade.reward, f"its reason is now {grade.reason!r:.200}"
                how = how if grade.reason else "every step before it was the same"
            except (errors.TaskError, errors.Crashed, errors.LimitExceeded) as error:
                how = str(error)
        was = episode.reward
        if was is not None and (reward is None or not math.isclose(reward, was, abs_tol=ROUNDING)):
            found = found or Difference(None, "the grade", how)
        return Replayed(
            episode=episode.id,
            status="differs" if found else "same",
            recorded_reward=was,
            reward=reward,
            **(vars(found) if found else {}),
        )

    async def _act(
        self, session: Session, episode: Episode, script: Script, since: float, paced: bool
    ) -> Difference | None:
        for name in script.used & session.capabilities.keys():
            with contextlib.suppress(errors.Error):
                session[name]  # loads its messages
        interrupted = any(action.interrupted for action in script.actions)
        robots = [n for n, info in session.capabilities.items() if info.kind == "robot"]
        robot = next((name for name in robots if script.used == {name}), None)
        if robot and (interrupted or (await session[robot].spec()).clock == "live"):
            return await self._drive(session, episode, robot)
        found = await Performance(session, script, since, paced).run()
        taken = (await session.info()).steps
        if taken < episode.steps and not interrupted and not found:
            raise Unreplayable(
                f"its trace has a gap: it holds {taken} of the episode's {episode.steps} steps"
            )
        return found

    async def _drive(self, session: Session, episode: Episode, name: str) -> Difference | None:
        """Where the clock decided how far a robot got, it is replayed by its steps, not calls."""
        from capd.evals.robot.replay import Diverged, Replay

        try:
            async with Replay._of(self.run, episode, session, name) as steps:
                async for _ in steps.moments(cameras=[]):
                    pass
        except Diverged as error:
            return Difference(max(error.step, 1), f"a step of {name}", error.how)
        except errors.WrongState as error:
            raise Unreplayable(str(error).partition("cannot be replayed: ")[2] or error) from None
        return None
