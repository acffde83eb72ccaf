"""Takes a session's checkpoints, goes back to them, and starts other sessions from them."""

import asyncio
import contextlib
import dataclasses
import os
import secrets
from dataclasses import dataclass

from capd.core import errors
from capd.core.role import Role
from capd.core.saved import Saved
from capd.daemon.bases.held import Held
from capd.daemon.call import Call
from capd.daemon.play import Play
from capd.daemon.sandbox import Sandboxes, SessionSandbox, Snapshot
from capd.daemon.session import LiveSession
from capd.protos import daemon_pb2 as pb

_MOST = 1024
_SPARED = (
    *("start", "grade", "checkpoint", "restore", "fork", "drop_checkpoint"),
    *("get_session", "read_trace", "next_question", "answer_operator", "cancel", "close"),
)
_IN_A_HOOK = (pb.SessionInfo.STATE_STARTING, pb.SessionInfo.STATE_GRADING)


@dataclass
class Checkpoint:
    """It owns `base` and `files`."""

    base: Held
    services: dict[str, Saved]
    play: Play | None
    stored: bytes
    agent_has_acted: bool
    files: Snapshot | None = None
    size: int = 0

    @property
    def is_mid_setup(self) -> bool:
        return self.play is not None and self.play.state == pb.SessionInfo.STATE_STARTING

    async def close(self) -> None:
        self.base.close()
        if self.files:
            await self.files.close()


async def take(session: LiveSession) -> pb.CheckpointInfo:
    require_possible(session)
    async with session.branching, contextlib.AsyncExitStack() as unless_kept:
        if len(session.checkpoints) >= _MOST:
            raise errors.LimitExceeded(f"A session keeps at most {_MOST} checkpoints. Drop some.")
        checkpoint = await _all_but_files(session)
        unless_kept.push_async_callback(checkpoint.close)
        _require_room(session, checkpoint.size, 0)
        if sandbox := await session.world.sandbox_if_used():
            async with sandbox.paused() as live:
                _require_room(session, checkpoint.size + live.size, live.size)
                checkpoint.files = Snapshot(await _sandboxes(session).keep(live.files))
                await _keep_sidecars(session, live, checkpoint.files)
            checkpoint.size += checkpoint.files.size
        id = secrets.token_hex(8)
        session.checkpoints[id] = checkpoint
        unless_kept.pop_all()
    return _describe(id, checkpoint)


async def drop(session: LiveSession, id: str) -> None:
    async with session.branching:
        if checkpoint := session.checkpoints.pop(id, None):
            await checkpoint.close()


async def restore(call: Call, id: str) -> None:
    session = call.session
    if call.in_tool:
        raise errors.WrongState("A tool cannot restore its own session, which would end the tool.")
    require_possible(session)
    async with session.branching:
        checkpoint = _find(session, id)
        # Made first, so that a failure leaves the session as it was.
        sandbox = await _sandbox_from(session, checkpoint.base, checkpoint.files)
        try:
            await session.interrupt(
                lambda other: not (other.route.servicer and other.route.handler in _SPARED),
                errors.WrongState("The session went back to a checkpoint, which ended this call."),
            )
            await session.close_kits(*Role)
        except BaseException:
            if sandbox:
                await asyncio.shield(sandbox.close())
            raise
        in_a_hook = session.play is not None and session.play.state in _IN_A_HOOK
        if not (in_a_hook or checkpoint.is_mid_setup):
            _resume_play(session, checkpoint)
        await _resume_world(session, checkpoint, sandbox)


async def fork(parent: LiveSession, child: LiveSession, id: str) -> None:
    """Puts a new session in the parent's state, or in that of one of its checkpoints."""
    async with parent.branching, contextlib.AsyncExitStack() as stack:
        if id:
            checkpoint = _find(parent, id)
            sandbox = await _sandbox_from(child, checkpoint.base, checkpoint.files)
        else:
            checkpoint = await _all_but_files(parent)
            stack.push_async_callback(checkpoint.close)
            sandbox = await _copy_sandbox(parent, child)
        child.capabilities = parent.capabilities
        if not checkpoint.is_mid_setup:
            _resume_play(child, checkpoint)
        await _resume_world(child, checkpoint, sandbox)


def require_possible(session: LiveSession) -> None:
    if not session.has_agent:
        raise errors.WrongState("A clean room and `prepare` have no checkpoints and no forks.")
    facilities = session.facilities
    for name in facilities.physical:
        if name in session.granted or session.world.has_started(name):
            raise errors.Unsupported(
                f"{name!r} is physical, and the real world has no checkpoints or forks. Use a "
                "simulated one, or a task that does not grant it."
            )
    if facilities.sandboxes and facilities.sandboxes.user is None:
        raise errors.Unsupported(
            f'Checkpoints and forks need the isolation level "namespaces", and this daemon has '
            f"{facilities.isolation!r}. `capd doctor` says how to get it."
        )


async def _all_but_files(session: LiveSession) -> Checkpoint:
    services = await session.world.save()
    play = session.play and dataclasses.replace(session.play, time_left=session.time_left)
    size = sum(saved.size for saved in services.values()) + len((play or session).stored)
    acted = session.world.agent_has_acted
    return Checkpoint(session.base.copy(), services, play, session.stored, acted, size=size)


async def _copy_sandbox(parent: LiveSession, child: LiveSession) -> SessionSandbox | None:
    if (sandbox := await parent.world.sandbox_if_used()) is None:
        return None
    async with sandbox.paused() as live:
        start = Snapshot(os.dup(live.files))
        try:
            await _keep_sidecars(parent, live, start)  # they start later, when it has moved on
            return await _sandbox_from(child, parent.base, start)
        finally:
            start.release()


async def _keep_sidecars(session: LiveSession, live: Snapshot, kept: Snapshot) -> None:
    for name, files in live.sidecars.items():
        kept.sidecars[name] = await _sandboxes(session).keep(files)


async def _sandbox_from(
    session: LiveSession, base: Held, files: Snapshot | None
) -> SessionSandbox | None:
    return await _sandboxes(session).create(base.base, files) if files else None


def _resume_play(session: LiveSession, checkpoint: Checkpoint) -> None:
    play = checkpoint.play and dataclasses.replace(checkpoint.play)
    if play and play.state == pb.SessionInfo.STATE_GRADING:
        play.state = pb.SessionInfo.STATE_GRADED
    session.stored = checkpoint.stored
    session.resume(play)


async def _resume_world(
    session: LiveSession, checkpoint: Checkpoint, sandbox: SessionSandbox | None
) -> None:
    base, acted = checkpoint.base.copy(), checkpoint.agent_has_acted
    await session.move(base, sandbox, checkpoint.services, agent_has_acted=acted)


def _sandboxes(session: LiveSession) -> Sandboxes:
    assert session.facilities.sandboxes is not None
    return session.facilities.sandboxes


def _find(session: LiveSession, id: str) -> Checkpoint:
    if id not in session.checkpoints:
        raise errors.NotFound(
            f"Session {session.id} has no checkpoint {id!r:.80}. A checkpoint belongs to the "
            "session that took it, and lasts until it is dropped or that session ends."
        )
    return session.checkpoints[id]


def _require_room(session: LiveSession, wanted: int, in_use: int) -> None:
    kept = sum(checkpoint.size for checkpoint in session.checkpoints.values())
    if in_use + kept + wanted > (most := session.facilities.limits.disk_bytes):
        raise errors.LimitExceeded(
            f"A checkpoint of {wanted:,} bytes does not fit: the session's files take {in_use:,} "
            f"and its checkpoints {kept:,}, of Limits(disk_bytes={most:,}). Drop some checkpoints."
        )


def _describe(id: str, checkpoint: Checkpoint) -> pb.CheckpointInfo:
    info = pb.CheckpointInfo(id=id, size=checkpoint.size)
    if checkpoint.files:
        info.holds.append("files: all that the session wrote, outside /dev")
        info.lacks.append("processes: their memory, open files and connections")
    if checkpoint.is_mid_setup:
        info.lacks.append("task: its setup was still running")
    elif checkpoint.play:
        info.holds.append("task: what it stored, and the agent's steps and time")
    for name, saved in checkpoint.services.items():
        info.holds.extend([f"{name}: {saved.holds}"] if saved.holds else [])
        info.lacks.extend([f"{name}: {saved.lacks}"] if saved.lacks else [])
    return info
