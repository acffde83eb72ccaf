"""An author's code that a capability runs in a task worker, such as a tool."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from capd.client.session import Session
from capd.core import errors
from capd.core.capability import Capability
from capd.core.role import Role
from capd.daemon.workers import task_state
from capd.environment.task import Task

if TYPE_CHECKING:
    from capd.daemon.call import Call


@dataclass(frozen=True)
class Errand:
    function: Callable[..., Awaitable[Any]]
    request: object
    capability: str
    with_task: bool
    ticket: str
    """How the request ids of its own calls to the daemon start."""

    async def perform(
        self, capability: Capability, session: Session, task: Task
    ) -> tuple[Any, bytes] | errors.Error:
        """In the worker: what the function returns, and what it left stored on the task."""
        try:
            result = await self.function(capability, session, task, self.request)
        except errors.Error as error:
            return error
        return result, task_state.save(task, session) if self.with_task else b""


async def run_errand(
    call: "Call",
    function: Callable[..., Awaitable[Any]],
    request: object,
    timeout: float,
    with_task: bool,
) -> Any:
    session, pool = call.session, call.session.facilities.task_pool
    errand = Errand(function, request, call.capability, with_task, secrets.token_hex(8))
    async with session.task_turn if with_task else contextlib.nullcontext():
        keeper = session.play or session
        job = pool.job(session, call.capability, Role.CONTROLLER, errand=errand)
        session.errands.add(errand.ticket)
        try:
            async with asyncio.timeout(timeout):
                outcome = await pool.ask(job)
        except TimeoutError:
            raise errors.Timeout(f"It was stopped after {timeout:g} s.") from None
        except errors.Crashed as crash:
            raise errors.Wrecked(str(crash)) from None
        finally:
            # A call outlives its connection, so those of a killed worker must be ended here.
            await session.interrupt(
                lambda other: other.request_id.startswith(errand.ticket),
                errors.Error("The tool that made the call has ended."),
            )
            session.errands.discard(errand.ticket)
        if isinstance(outcome, errors.Error):
            raise outcome
        result, stored = outcome
        if with_task:
            keeper.stored = stored
        return result
