"""Puts a session on its task's root file system and prepared files, ahead of `setup`."""

import contextlib
import functools
from collections.abc import AsyncIterator
from typing import Any

from capd.core import errors
from capd.core.role import Role
from capd.daemon.bases.held import Held
from capd.daemon.network import open_network
from capd.daemon.play import Play
from capd.daemon.sandbox import SessionSandbox
from capd.daemon.session import LiveSession
from capd.daemon.sessions import Sessions
from capd.environment.definition import TaskDefinition


async def lay_base(session: LiveSession, sessions: Sessions) -> None:
    play, facilities = session.require_play(), session.facilities
    if facilities.library is None:
        await _prepare_in_place(session)
        return
    workshop = functools.partial(_workshop, sessions)
    held = await facilities.library.hold(play.definition, play.args, workshop)
    try:
        await session.close_kits(*Role)
        used = await session.world.sandbox_if_used()
        sandbox = await used.with_workspace(held.base) if used else None
    except BaseException:
        held.close()
        raise
    await session.move(held, sandbox, {}, agent_has_acted=session.world.agent_has_acted)


async def _prepare_in_place(session: LiveSession) -> None:
    """Without layers, nothing can be shared."""
    task = session.require_play().definition
    if task.rootfs is not None:
        raise errors.Unsupported(
            f'The task {task.name} has a rootfs, which needs the isolation level "namespaces". '
            f"This daemon has {session.facilities.isolation!r}: `capd doctor` says why."
        )
    if session.facilities.sandboxes is None or not task.prepares:
        await _prepare(session)
        return
    sandbox, isolation = await session.world.sandbox(), session.facilities.isolation
    await open_network(sandbox, task.prepare_network, isolation)
    try:
        await _prepare(session)
    finally:
        await open_network(sandbox, session.network, isolation)


@contextlib.asynccontextmanager
async def _workshop(
    sessions: Sessions, task: TaskDefinition, args: dict[str, Any], on: Held
) -> AsyncIterator[tuple[SessionSandbox, list[str]]]:
    session = sessions.open_workshop()
    try:
        session.base, session.network = on.copy(), task.prepare_network
        session.play = Play(task, args, task.prepare_timeout, None)
        inputs = await _prepare(session)
        _require_no_app(session)
        yield await session.world.sandbox(), inputs
    finally:
        await sessions.close(session, "has prepared its task")


def _require_no_app(session: LiveSession) -> None:
    for name, capability in session.facilities.loaded.capabilities.items():
        if capability.kind == "app" and session.world.has_started(name):
            raise errors.TaskError(
                f"{session.require_play().definition.name}.prepare used the app {name!r}, whose "
                "own files are not kept. Make them with s.shell, or use the app in setup."
            )


async def _prepare(session: LiveSession) -> list[str]:
    timeout = session.require_play().definition.prepare_timeout
    return list(
        await session.facilities.task_pool.run(session, "prepare", Role.CONTROLLER, timeout)
    )
