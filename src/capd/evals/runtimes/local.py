"""A station whose agents run in this process."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, Self

from capd.client.daemon import Daemon
from capd.client.records import Manifest, TaskRow
from capd.client.session import Session
from capd.core import errors
from capd.evals.faults import explain
from capd.evals.plan import Slot, Source, TaskLimits
from capd.evals.playing import Play
from capd.evals.runtimes.station import Played, Player
from capd.evals.targets import Target, reach
from capd.protos import daemon_pb2

_PULSE_SECONDS = 1.0
_SILENT_PULSES = 3
_CLOSE_SECONDS = 10.0

log = logging.getLogger("capd.evals")


class LocalStation:
    def __init__(
        self, daemon: Daemon, manifest: Manifest, source: Source | None, player: Player
    ) -> None:
        self.daemon = daemon
        self.name = daemon.url
        self.manifest = manifest
        self.source = source
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._player = player

    @classmethod
    async def open(
        cls,
        target: Target,
        token: str | None,
        unisolated: bool,
        player: Player,
        stack: contextlib.AsyncExitStack,
    ) -> Self:
        daemon, source = await reach(target, token, unisolated, stack)
        station = cls(daemon, await daemon.manifest(), source, player)
        stack.callback(asyncio.create_task(station._watch()).cancel)
        return station

    async def check_tasks(self, rows: Sequence[TaskRow]) -> list[dict[str, Any] | errors.Error]:
        return await self.daemon.check_tasks(rows)

    async def prepared(self, rows: Sequence[TaskRow]) -> list[bool]:
        return [outcome.prepared for outcome in await self.daemon._outcomes(rows)]

    async def hide(self, paths: Sequence[Path]) -> None:
        await self.daemon.hide(*paths)

    @contextlib.asynccontextmanager
    async def play(self, slot: Slot, limits: TaskLimits) -> AsyncIterator[Played]:
        player = self._player
        try:
            play = Play(slot, self.lost, await self._open(slot.seed))
        except (errors.DaemonFull, errors.Unavailable):
            raise
        except errors.Error as error:
            play = Play(slot, self.lost, error=explain(error))
        try:
            if play.session:
                await play.run(player.agent, limits, player.budget)
            episode = play.episode(player.name, player.secrets)
            lost = bool(play.error) and await self._is_going()
            yield Played(episode, play.trace(), lost, play.outcome.answer if play.outcome else None)
        finally:
            if play.session:
                await self._close(play.session)

    async def _open(self, seed: int) -> Session:
        opening = asyncio.ensure_future(self.daemon.session(seed))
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
                await (session.detach() if self.lost.done() else session.close())
            except errors.Error as error:
                log.warning("Session %s is left to its lease: %s", session.id, error)

        closing = asyncio.create_task(close())
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:
            await asyncio.wait({closing}, timeout=_CLOSE_SECONDS)
            raise

    async def _is_going(self) -> bool:
        """A daemon whose time to drain is up ends its sessions while it still answers."""
        await self._check_pulse()
        if not self.lost.done():
            try:
                await self._close(await self._open(0))
            except errors.Error as error:
                return isinstance(error, errors.Unavailable)
        return self.lost.done()

    async def _watch(self) -> None:
        """An agent may go for minutes without a call that would show the daemon to be dead."""
        while not self.lost.done():
            await asyncio.sleep(_PULSE_SECONDS)
            await self._check_pulse()

    async def _check_pulse(self) -> None:
        request, response = daemon_pb2.RenewRequest(), daemon_pb2.RenewResponse
        for left in reversed(range(_SILENT_PULSES)):
            try:
                if not self.lost.done():
                    await self.daemon._link.call("Renew", request, response, timeout=10)
                return
            except errors.Error as error:
                # One timeout may only mean that an agent blocked this loop.
                if not (left and isinstance(error, errors.Timeout)) and not self.lost.done():
                    self.lost.set_result(str(error))
