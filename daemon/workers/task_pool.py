"""Runs tasks' hooks in worker processes, since authors block in them and they may hang."""

import pickle
import secrets
from typing import Any

from capd.core import errors
from capd.core.answer import Answer
from capd.core.idle_workers import IdleWorkers
from capd.core.role import Role
from capd.daemon.session import LiveSession
from capd.daemon.workers import task_worker
from capd.daemon.workers.errands import Errand
from capd.daemon.workers.processes import Workers

_IDLE_SECONDS = 30


class TaskPool:
    """A busy worker is never given a second hook, so the pool grows with the demand."""

    def __init__(self, workers: Workers, target: str, controller_token: str) -> None:
        self._workers = workers
        self._target = target
        self._controller_token = controller_token
        self._idle = IdleWorkers(_IDLE_SECONDS)

    async def run(
        self,
        session: LiveSession,
        hook: str,
        role: Role,
        timeout: float | None,
        answer: Answer | None = None,
    ) -> Any:
        session.require_play()
        job = self.job(session, hook, role, answer=answer)
        try:
            async with session.world.waits.timeout(timeout):
                outcome = await self.ask(job)
        except TimeoutError:
            await _end_calls(job, session)
            raise errors.TaskError(
                f"{job.task}.{hook} timed out after {timeout:g} s, and was stopped. "
                f"If it needs longer, set @env.task({hook}_timeout=...)."
            ) from None
        except errors.Crashed as crash:
            await _end_calls(job, session)
            raise errors.TaskError(f"{job.task}.{hook} did not finish. {crash}") from None
        if isinstance(outcome, errors.Error):
            raise outcome
        return outcome

    def job(
        self,
        session: LiveSession,
        hook: str,
        role: Role,
        *,
        answer: Answer | None = None,
        errand: Errand | None = None,
    ) -> task_worker.Job:
        play = session.play
        return task_worker.Job(
            hook=hook,
            task=play.definition.name if play else "",
            args=play.args if play else {},
            seed=session.seed,
            state=(play or session).stored,
            target=self._target,
            token=session.agent_token if role is Role.AGENT else self._controller_token,
            session=session.info(role).SerializeToString(),
            answer=answer,
            errand=errand,
            ticket=errand.ticket if errand else secrets.token_hex(8),
        )

    async def ask(self, job: task_worker.Job) -> Any:
        """The job's outcome, which may be an error. Cancelling this kills the worker."""
        # A used worker may hold what `prepare` imports or reads, which would then go unnoticed.
        worker = None if job.hook == "prepare" else self._idle.take()
        worker = worker or await self._workers.start("its process", task_worker.main)
        outcome = pickle.loads(await worker.request(pickle.dumps(job)))
        self._idle.give_back(worker)
        return outcome


async def _end_calls(job: task_worker.Job, session: LiveSession) -> None:
    """A call outlives its connection, so those of a killed worker would go on."""
    reason = errors.Error(f"{job.task}.{job.hook}, which made the call, has ended.")
    for place in (session, *session.rooms):
        await place.interrupt(lambda call: call.request_id.startswith(job.ticket), reason)
