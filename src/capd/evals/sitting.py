"""One sitting of a run: plays the episodes that its folder lacks, on one daemon."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from capd.client.daemon import Daemon
from capd.client.session import Session
from capd.core import errors
from capd.evals.faults import explain
from capd.evals.plan import Slot
from capd.evals.playing import Play
from capd.evals.results import Episode, Run
from capd.evals.secrets import Secrets
from capd.evals.writer import RunWriter
from capd.harnesses.agents.base import Agent, Budget
from capd.protos import daemon_pb2

_PULSE_SECONDS = 1.0
_SILENT_PULSES = 3
_FULL_NOTICE_SECONDS = 5.0
_FULL_SECONDS = 1800.0
_CLOSE_SECONDS = 10.0

log = logging.getLogger("capd.evals")


class Sitting:
    def __init__(
        self,
        daemon: Daemon,
        agent: Agent,
        writer: RunWriter,
        secrets: Secrets,
        parallel: int,
        token_budget: int | None,
    ) -> None:
        self.writer = writer
        self.daemon = daemon
        self._agent = agent
        self._secrets = secrets
        self._parallel = parallel
        spent = sum(episode.input_tokens + episode.output_tokens for episode in writer.episodes)
        self._budget = Budget(token_budget, spent)
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._open_sessions = 0
        self._last_session = time.monotonic()
        self._told_full = False

    async def play(self, on_episode: Callable[[Episode], object] | None) -> Run:
        """Raises a `capd.Error` if the daemon, the disk or a spent quota ends the run early."""
        done = {episode.id for episode in self.writer.episodes}
        slots = (slot for slot in self.writer.plan.slots() if slot.id not in done)
        count = min(self._parallel, self.writer.plan.size - len(done))
        workers = [asyncio.create_task(self._work(slots, on_episode)) for _ in range(count)]
        tasks = [*workers, asyncio.create_task(self._watch())]
        try:
            if workers:
                ended, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
                for worker in ended:
                    worker.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        run = await self.writer.finish()
        if self._lost.done() and not run.complete:
            raise errors.Unavailable(self._lost.result())
        if self._budget.exhausted and not run.complete:
            raise errors.LimitExceeded(self._secrets.scrub(self._budget.exhausted))
        return run

    async def _work(
        self, slots: Iterator[Slot], on_episode: Callable[[Episode], object] | None
    ) -> None:
        while not (self._lost.done() or self._budget.exhausted) and (slot := next(slots, None)):
            episode = await self._play(slot)
            if on_episode:
                on_episode(episode)

    async def _play(self, slot: Slot) -> Episode:
        plan = self.writer.plan
        try:
            play = Play(slot, self._lost, await self._open(slot.seed))
        except errors.DaemonFull:
            raise
        except errors.Error as error:
            play = Play(slot, self._lost, error=explain(error))
        try:
            if play.session:
                await play.run(self._agent, plan.limits[slot.task], self._budget)
            episode = play.episode(plan.agent.name, self._secrets)
            if play.error:
                await self._check_pulse()  # or a dead daemon would fail every episode in turn
            written = await self.writer.add(episode, play.trace())
        finally:
            if play.session:
                await self._close(play.session)
        await written
        return episode

    async def _open(self, seed: int) -> Session:
        pause = 0.01
        while True:
            try:
                return await self._open_once(seed)
            except errors.DaemonFull as full:
                waited = 0 if self._open_sessions else time.monotonic() - self._last_session
                if waited > _FULL_SECONDS:
                    raise errors.DaemonFull(f"After {waited:.0f} s of waiting: {full}") from None
                if waited > _FULL_NOTICE_SECONDS and not self._told_full:
                    self._told_full = True
                    log.warning("Waiting: others hold every session of %s.", self.daemon.url)
            await asyncio.sleep(pause := min(pause * 2, 0.5))

    async def _open_once(self, seed: int) -> Session:
        async def opened() -> Session:
            session = await self.daemon.session(seed)
            self._open_sessions += 1
            return session

        opening = asyncio.create_task(opened())
        try:
            return await asyncio.shield(opening)
        except asyncio.CancelledError:
            # The daemon may have opened it, and only its answer says what there is to close.
            with contextlib.suppress(errors.Error, TimeoutError):
                await self._close(await asyncio.wait_for(opening, _CLOSE_SECONDS))
            raise

    async def _close(self, session: Session) -> None:
        async def close() -> None:
            try:
                await (session.detach() if self._lost.done() else session.close())
            except errors.Error as error:
                log.warning("Session %s is left to its lease: %s", session.id, error)
            self._open_sessions -= 1
            self._last_session = time.monotonic()

        closing = asyncio.create_task(close())
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:
            await asyncio.wait({closing}, timeout=_CLOSE_SECONDS)
            raise

    async def _watch(self) -> None:
        """An agent may go for minutes without a call that would show the daemon to be dead."""
        while not self._lost.done():
            await asyncio.sleep(_PULSE_SECONDS)
            await self._check_pulse()

    async def _check_pulse(self) -> None:
        request, response = daemon_pb2.RenewRequest(), daemon_pb2.RenewResponse
        for left in reversed(range(_SILENT_PULSES)):
            try:
                if not self._lost.done():
                    await self.daemon._link.call("Renew", request, response, timeout=10)
                return
            except errors.Error as error:
                # One timeout may only mean that an agent blocked this loop.
                if not (left and isinstance(error, errors.Timeout)) and not self._lost.done():
                    self._lost.set_result(str(error))
