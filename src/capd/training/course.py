"""The course of an open run: calibration, an eval, the steps, and another eval."""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from capd import evals
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Prompt
from capd.rollouts import Group
from capd.rollouts.groups import GroupPlayer, all_of
from capd.training import figures, grpo, weights
from capd.training.folder import Folder
from capd.training.plot import reward_plot
from capd.training.sampling import LocalSampler
from capd.training.schedule import Schedule
from capd.training.settings import Settings
from capd.training.vllm import VllmSampler

T = TypeVar("T")


@dataclass
class Course:
    model: Any
    tokenizer: Any
    sampler: LocalSampler | VllmSampler
    groups: GroupPlayer
    schedule: Schedule
    settings: Settings
    folder: Folder
    on_event: Callable[[str, dict[str, Any]], object] | None

    def __post_init__(self) -> None:
        self._server = self.sampler if isinstance(self.sampler, VllmSampler) else None
        self._loop = asyncio.get_running_loop()
        self._scores: dict[int, evals.Score] = {}
        self._announced: int | None = None
        self._stopping = False
        self._pending: asyncio.Task[Any] | None = None

    async def run(self, start: int) -> tuple[int, evals.Run, evals.Run]:
        """The last step, and the evals before and after."""
        sizes = {"tasks": len(self.schedule.rows), "held_out": len(self.schedule.held_out)}
        if self._server and not start:
            await self._announce(0)  # so that a server which takes no adapter fails now
        self._tell("start", {"step": start, "device": str(self.model.device), **sizes})
        if not start:
            await self._calibrate()
        before = await self._evaluate(0)  # no checkpoint has been loaded yet
        if start < self.settings.steps:
            await self._fit(start)
        else:
            await asyncio.to_thread(weights.load_adapter, self.model, self.folder.checkpoint(start))
        last = max(start, self.settings.steps)
        await self._announce(last)
        after = await self._evaluate(last)
        await asyncio.to_thread(self._plot)
        summary = {"steps": last, "before": vars(before.overall), "after": vars(after.overall)}
        await asyncio.to_thread(self.folder.write, "summary.json", summary)
        return last, before, after

    def play(self, step: int, jobs: Sequence[int]) -> list[Group]:
        """For the trainer's thread, as is `learned`."""
        self._began = time.monotonic()
        if self._server:
            self._wait(self._announce(step))
        self._played = self._wait(self._play(jobs))
        self._figures = figures.summarise(self._played)
        self._figures["rollout_seconds"] = round(time.monotonic() - self._began, 2)
        return self._played

    def learned(self, step: int, figures: dict[str, float | None]) -> None:
        seconds = round(time.monotonic() - self._began, 2)
        line = {"step": step, **self._figures, **figures, "seconds": seconds}
        self.folder.record(line, self._played)
        if step % self.settings.save_every == 0:
            self._wait(self._announce(step))
            self._plot()
        self._loop.call_soon_threadsafe(self._tell, "step", line)

    async def _calibrate(self) -> None:
        if count := self.settings.calibration_groups:
            found = figures.summarise(await self._play(self.schedule.calibration(count)))
            await asyncio.to_thread(self.folder.write, "calibration.json", found)
            self._tell("calibration", found)
            figures.warn_of(found)

    async def _evaluate(self, step: int) -> evals.Run:
        async def policy(session: Session, prompt: Prompt) -> str | None:
            return await self.groups.player.agent(session, prompt)

        policy.__module__, policy.__qualname__ = "train", f"step-{step}"  # the run's agent
        run = await evals.run(
            self.groups.station.daemon,
            policy,
            tasks=self.schedule.held_out,
            seeds=self.schedule.eval_seeds(self.settings.eval_episodes),
            parallel=self.settings.parallel,
            out=self.folder.eval(step),
            timeout=self.settings.timeout,
            max_steps=self.settings.max_steps,
        )
        if run.overall.mean is None:
            raise errors.Unavailable(f"Every held-out episode failed: {run.episodes[0].error}")
        self._scores[step] = run.overall
        self._tell("eval", {"step": step, **vars(run.overall)})
        return run

    async def _fit(self, start: int) -> None:
        arguments = self.model, self.tokenizer, self.settings, self.folder, start, self
        fitting = asyncio.ensure_future(asyncio.to_thread(grpo.fit, *arguments))
        try:
            await asyncio.shield(fitting)
        except asyncio.CancelledError:
            # A thread cannot be cancelled. It stops at its next call for groups.
            self._stopping = True
            if self._pending:
                self._pending.cancel()
            await asyncio.gather(fitting, return_exceptions=True)
            raise
        except errors.Error:
            raise
        except Exception as error:  # such as a full disk, which torch reports in its own ways
            raise errors.Crashed(f"The trainer failed: {type(error).__name__}: {error}") from error

    async def _play(self, jobs: Sequence[int]) -> list[Group]:
        groups = await all_of(self.groups.play(*self.schedule.job(number)) for number in jobs)
        if isinstance(self.sampler, LocalSampler):
            await self.sampler.idle()
        return groups

    async def _announce(self, step: int) -> None:
        if self._announced != step:
            # Left to decide on the embeddings, PEFT would ask the Hub each time.
            save = functools.partial(self.model.save_pretrained, save_embedding_layers=False)
            adapter = await asyncio.to_thread(self.folder.publish, step, save)
            if self._server:
                await self._server.use(adapter)
            self._announced = step

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        async def unless_stopping() -> T:
            if self._stopping:
                work.close()
                raise asyncio.CancelledError
            self._pending = asyncio.current_task()
            return await work

        return asyncio.run_coroutine_threadsafe(unless_stopping(), self._loop).result()

    def _plot(self) -> None:
        environment = self.groups.station.manifest.name
        title = f"{self.groups.player.name} on {environment}, seed {self.settings.seed}"
        png = reward_plot(title, self.folder.metrics(), self._scores)
        self.folder.write(self.folder.plot.name, png)

    def _tell(self, event: str, figures: dict[str, Any]) -> None:
        if self.on_event:
            self.on_event(event, figures)
