"""An actor, from the run's side. An episode is one call, whose answer brings its trace."""

import asyncio
import contextlib
import pickle
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError

from capd.client.records import Manifest, TaskRow
from capd.core import errors
from capd.evals.plan import Slot, Source, TaskLimits
from capd.evals.runtimes.ray.order import Failure, Order, Report, Spending
from capd.evals.runtimes.station import Played, Player

START_SECONDS = 600.0  # for a node to come, and then for the daemon's own start
_PULSE_SECONDS = 1.0
_BUDGETED_PULSE_SECONDS = 0.2
_SILENT_SECONDS = 300.0
_CLOSE_SECONDS = 15.0


class RemoteStation:
    name: str
    manifest: Manifest
    source: Source | None
    daemon = None

    def __init__(self, actor: Any, player: Player) -> None:
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._actor = actor
        self._player = player
        self._spent = 0

    @classmethod
    async def open(
        cls, actor: Any, order: Order, files: Any, player: Player, stack: contextlib.AsyncExitStack
    ) -> Self:
        station = cls(actor, player)
        try:
            async with asyncio.timeout(START_SECONDS):
                # Only an actor that has a node is closed later: another would not answer.
                await station._answer(actor.close.remote())
                stack.push_async_callback(station._close)
                opened = await station._answer(actor.open.remote(order, files))
        except errors.Error as error:
            said = player.secrets.scrub(f"On a Ray node: {error}")
            raise errors.from_kind(errors.kind_of(error), said) from None
        except TimeoutError:
            raise errors.Timeout(
                f"Ray started no daemon in {START_SECONDS:.0f} s. Each needs one free CPU: "
                "see `ray status`, and add a node or lower --daemons."
            ) from None
        station.name, station.manifest, source = opened
        station.source = source and Source(str(order.target), source.sha256)
        stack.callback(asyncio.create_task(station._watch()).cancel)
        return station

    async def check_tasks(self, rows: Sequence[TaskRow]) -> list[dict[str, Any] | errors.Error]:
        return list(await self._call("check_tasks", rows))

    async def prepared(self, rows: Sequence[TaskRow]) -> list[bool]:
        return list(await self._call("prepared", rows))

    async def hide(self, paths: Sequence[Path]) -> None:
        await self._call("hide", paths)

    @contextlib.asynccontextmanager
    async def play(self, slot: Slot, limits: TaskLimits) -> AsyncIterator[Played]:
        report = await self._report("play", slot, limits, self._spending())
        assert report.episode
        yield Played(report.episode, self._trace(slot, report), report.interrupted)

    async def _trace(self, slot: Slot, report: Report) -> AsyncIterator[Mapping[str, Any]]:
        while True:
            for line in report.lines.pickles:
                yield pickle.loads(line)
            if not report.lines.more:
                return
            try:
                report = await self._report("read_on", slot.id)
            except errors.Error as error:
                raise errors.Crashed(str(error)) from None

    def _spending(self) -> Spending:
        budget = self._player.budget
        return Spending(budget.spent - self._spent, budget.refusal)

    async def _report(self, method: str, *args: object) -> Report:
        report: Report = await self._call(method, *args)
        budget = self._player.budget
        if report.spending.tokens > self._spent:
            budget.spent += report.spending.tokens - self._spent
            self._spent = report.spending.tokens
        budget.refusal = budget.refusal or report.spending.refusal
        if report.lost:
            self._lose(report.lost)
        return report

    async def _call(self, method: str, *args: object) -> Any:
        return await self._answer(self._actor.call.remote(method, *args))

    async def _answer(self, reference: Any) -> Any:
        """Raises `Crashed` if the actor is gone."""
        try:
            answer = await reference
        except RayTaskError as error:
            said = self._player.secrets.scrub(f"An actor failed: {error}")
            raise errors.InternalError(said) from None
        except RayError as error:
            cause = " ".join(str(error).split())
            self._lose(f"Ray lost its actor: {cause:.600}")
            raise errors.Crashed(self.lost.result()) from None
        if isinstance(answer, Failure):
            raise errors.from_kind(answer.kind, answer.message)
        return answer

    def _lose(self, reason: str) -> None:
        if not self.lost.done():
            self.lost.set_result(reason)

    async def _watch(self) -> None:
        budgeted = self._player.budget.limit is not None
        while not self.lost.done():
            await asyncio.sleep(_BUDGETED_PULSE_SECONDS if budgeted else _PULSE_SECONDS)
            try:
                async with asyncio.timeout(_SILENT_SECONDS):
                    await self._report("pulse", self._spending())
            except errors.Error as error:
                self._lose(str(error))
            except TimeoutError:
                self._lose(
                    f"Its actor was silent for {_SILENT_SECONDS:.0f} s. Does the agent block?"
                )
                ray.kill(self._actor, no_restart=False)

    async def _close(self) -> None:
        with contextlib.suppress(errors.Error, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._answer(self._actor.close.remote())
