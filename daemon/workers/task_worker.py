"""A process that runs tasks' hooks, one at a time, as a client of the daemon."""

import asyncio
import contextlib
import inspect
import pickle
import random
import socket
import sys
from dataclasses import dataclass
from typing import Any

import uvloop

from capd.client.connection import Connection
from capd.client.session import Session
from capd.core import blame, errors, frames, json_text
from capd.core.answer import Answer
from capd.core.grade import Grade, agents_doing
from capd.core.thinking import without_thinking
from capd.daemon.workers import host_files, task_state
from capd.daemon.workers.errands import Errand
from capd.environment.loading import LoadedEnvironment
from capd.environment.task import Task, arguments_of
from capd.protos import daemon_pb2


@dataclass(frozen=True)
class Job:
    hook: str
    task: str
    """Empty for an errand in a session that has none."""
    args: dict[str, Any]
    seed: int
    state: bytes
    """What setup stored."""
    target: str
    token: str
    session: bytes
    """A SessionInfo, as that token sees it."""
    answer: Answer | None
    errand: Errand | None
    ticket: str
    """How the request ids of its calls to the daemon start."""


def main(loaded: LoadedEnvironment, daemon: socket.socket) -> None:
    connection: Connection | None = None

    async def run(job: Job) -> Any:
        nonlocal connection
        connection = connection or Connection(job.target)
        connection.name = job.ticket
        session = Session(connection, job.token, daemon_pb2.SessionInfo.FromString(job.session))
        try:
            if errand := job.errand:
                task = _build(loaded, job, session) if errand.with_task else Task()
                return await errand.perform(loaded.capabilities[errand.capability], session, task)
            return await _HOOKS[job.hook](_build(loaded, job, session), session, job)
        except BaseException as error:
            failure = _failure(job, error)
            return type(failure)(loaded.environment.secrets.mask(str(failure)))
        finally:
            await session.detach()

    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    while (frame := frames.receive(daemon)) is not None:
        outcome = loop.run_until_complete(run(pickle.loads(frame)))
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        frames.send(daemon, pickle.dumps(outcome))


def _build(loaded: LoadedEnvironment, job: Job, session: Session) -> Task:
    cls = loaded.tasks[job.task].cls if job.task else None
    # A dataclass has an `__init__` of its own, which does not convert JSON to its types.
    task = cls(**arguments_of(cls).check(job.args)) if cls else Task()
    task.seed, task.rng = job.seed, random.Random(job.seed)
    if job.state:
        task_state.restore(task, job.state, session)
    return task


async def _prepare(task: Task, session: Session, job: Job) -> list[str]:
    with host_files.noting_inputs() as paths:
        await _result(task.prepare(session))
    return paths


async def _setup(task: Task, session: Session, job: Job) -> tuple[str, bytes]:
    prompt = await _result(task.setup(session))
    is_messages = isinstance(prompt, list) and all(
        isinstance(message, dict) and "role" in message for message in prompt
    )
    if not isinstance(prompt, str) and not (is_messages and prompt):
        raise errors.TaskError(
            f"returned {prompt!r:.80}. It must return the prompt: text, or a list of messages "
            "with a role and content."
        )
    return json_text.dumps(prompt, "The prompt"), task_state.save(task, session)


async def _solve(task: Task, session: Session, job: Job) -> str:
    answer = await _result(task.solve(session))
    return "" if answer is None else json_text.encodable(str(answer))


async def _grade(task: Task, session: Session, job: Job) -> Grade:
    assert job.answer is not None
    try:
        grade = await _result(task.grade(session, without_thinking(job.answer)))
    except Exception as error:
        if (cause := agents_doing(error)) is None:
            raise
        return Grade(0.0, reason=str(cause))
    if isinstance(grade, Grade):
        return Grade(grade.reward, parts=grade.parts, reason=grade.reason)
    with contextlib.suppress(errors.InvalidArgument):
        return Grade(grade)
    raise errors.TaskError(f"returned {grade!r:.80}. It must return a finite number or a Grade.")


async def _inspect(task: Task, session: Session, job: Job) -> str:
    from capd.daemon.workers.task_inspection import inspect_task

    return inspect_task(task)


_HOOKS = {
    "prepare": _prepare,
    "setup": _setup,
    "solve": _solve,
    "grade": _grade,
    "inspect": _inspect,
}


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _failure(job: Job, error: BaseException) -> errors.Error:
    if job.hook == "solve" and isinstance(error, errors.OutOfSteps | errors.OutOfTime):
        return error
    what = str(error) if type(error) is errors.TaskError else f"raised {blame.describe(error)}"
    return errors.TaskError(f"{job.task or 'Task'}.{job.hook} {what}")
