"""A session's sandbox and services: each starts on first use, and all end together."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar, cast

from capd.core import errors
from capd.core.capability import OpenService, Service
from capd.core.saved import Saved
from capd.daemon.operator_desk import Waits
from capd.daemon.sandbox import SessionSandbox

T = TypeVar("T")

_SANDBOX = "the sandbox"  # no capability can have this name
_CLOSE_SECONDS = 8
_log = logging.getLogger("capd")


class SessionWorld:
    """The `World` that capabilities see."""

    def __init__(
        self,
        id: str,
        seed: int,
        openers: Mapping[str, OpenService],
        open_sandbox: Callable[[SessionSandbox | None], Awaitable[SessionSandbox]] | None,
    ) -> None:
        self.id = id
        self.seed = seed
        self.agent_has_acted = False
        self.waits = Waits()
        self.waiting = self.waits.waiting
        self._openers = openers
        self._open_sandbox = open_sandbox
        self._starting: dict[str, asyncio.Task[Any]] = {}
        self._started: dict[str, Any] = {}
        self._saved: dict[str, Saved] = {}  # what services will take up when they start
        self._missed_stop: set[str] = set()  # of those, the ones whose agent has been stopped
        self._made_ahead: SessionSandbox | None = None
        self._closing_before: asyncio.Task[None] | None = None
        self._closed = False

    def succeed(
        self, before: "SessionWorld", sandbox: SessionSandbox | None, saved: Mapping[str, Saved]
    ) -> "asyncio.Task[None]":
        """Closes the session's last world. Nothing starts in this one until that is done."""
        self.waits, self.waiting = before.waits, before.waiting
        self._made_ahead, self._saved = sandbox, dict(saved)
        self._closing_before = asyncio.create_task(before.close())
        return self._closing_before

    async def save(self) -> dict[str, Saved]:
        await asyncio.gather(*map(asyncio.shield, self._starting.values()), return_exceptions=True)
        started = [(name, part) for name, part in self._started.items() if name != _SANDBOX]
        return dict(self._saved) | {name: await part.save() for name, part in started}

    async def sandbox_if_used(self) -> SessionSandbox | None:
        used = self._made_ahead or _SANDBOX in self._started or _SANDBOX in self._starting
        return await self.sandbox() if used else None

    async def sandbox(self) -> SessionSandbox:
        if (open_sandbox := self._open_sandbox) is None:
            raise errors.WrongState("This environment has no sandbox. Add Shell() to it.")
        return await self._part(_SANDBOX, lambda: open_sandbox(self._made_ahead))

    async def service(self, name: str) -> Service:
        if name not in self._openers:
            raise errors.unknown("capability", name, self._openers)
        return await self._part(name, lambda: self._open_service(name))

    def has_started(self, name: str) -> bool:
        return name in self._started

    def defer_stop(self) -> None:
        """Services that are yet to resume will hear that the agent's turn is over."""
        self._missed_stop = set(self._saved)

    async def stop_agent(self, *, kill: bool) -> None:
        self.defer_stop()
        for name, part in list(self._started.items()):
            if name != _SANDBOX:
                await part.stop_agent()
        if kill and _SANDBOX in self._started:
            with contextlib.suppress(errors.Wrecked):  # it is graded as it stands
                await self._started[_SANDBOX].kill_agent()

    async def close(self) -> None:
        self._closed = True
        if self._closing_before:
            await asyncio.shield(self._closing_before)
        if starting := list(self._starting.values()):
            _, late = await asyncio.wait(starting, timeout=2)
            for task in late:
                task.cancel()
            await asyncio.gather(*starting, return_exceptions=True)
        newest_first = list(reversed(self._started))
        for name in sorted(newest_first, key=lambda name: name == _SANDBOX):
            await close_quietly(f"{name} of session {self.id}", self._started.pop(name).close())
        if self._made_ahead:
            await close_quietly(f"{_SANDBOX} of session {self.id}", self._made_ahead.close())

    async def _open_service(self, name: str) -> Service:
        service = await self._openers[name](self)
        try:
            if name in self._saved and self._saved[name].state is not None:
                await service.load(self._saved[name].state)
            if name in self._missed_stop:
                await service.stop_agent()
        except BaseException:
            await close_quietly(f"{name} of session {self.id}", service.close())
            raise
        self._saved.pop(name, None)
        return service

    def will_resume(self, name: str) -> bool:
        return name in self._saved

    async def _part(self, name: str, start: Callable[[], Awaitable[T]]) -> T:
        if name in self._started:
            return cast(T, self._started[name])
        if self._closed:
            raise errors.SessionClosed(f"Session {self.id} has closed.")

        async def run() -> T:
            try:
                if self._closing_before:
                    await asyncio.shield(self._closing_before)
                part = self._started[name] = await start()
                return part
            finally:
                del self._starting[name]

        # It starts in a task of its own, so that one caller who gives up does not fail the rest.
        if name not in self._starting:
            self._starting[name] = asyncio.create_task(run())
        return cast(T, await asyncio.shield(self._starting[name]))


async def close_quietly(what: str, closing: Coroutine[Any, Any, None]) -> None:
    """One part that fails or hangs must not keep the others from closing."""
    try:
        async with asyncio.timeout(_CLOSE_SECONDS):
            await closing
    except (errors.SessionClosed, errors.Crashed, errors.PermissionDenied):
        pass
    except Exception:
        _log.exception("Closing %s failed.", what)
