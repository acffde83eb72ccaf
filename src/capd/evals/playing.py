"""One episode in an open session: start, act, grade, and the record of it."""

import asyncio
import copy
import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from capd.client.session import Session
from capd.client.trace import TraceEvent
from capd.core import errors
from capd.core.answer import Answer, Prompt
from capd.core.grade import Grade
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.evals import traces
from capd.evals.acting import Outcome, act
from capd.evals.faults import explain
from capd.evals.plan import Slot, TaskLimits
from capd.evals.results import Episode
from capd.evals.secrets import Secrets
from capd.harnesses.agents.base import AGENT_SEED, Agent, Budget, Transcript

_TEXT_IN_LINE = 4000  # characters; the trace has the whole


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class Play:
    """An episode as it unfolds."""

    slot: Slot
    lost: asyncio.Future[str]
    session: Session | None = None
    prompt: Prompt | None = None
    outcome: Outcome | None = None
    grade: Grade | None = None
    error: str | None = None

    def __post_init__(self) -> None:
        self._started = timestamp()
        self._clock = time.monotonic()

    async def run(self, agent: Agent, limits: TaskLimits, budget: Budget) -> None:
        """Ends with a grade or an error."""
        assert self.session
        try:
            self.prompt = await self.session.start(self.slot.task, self.slot.args, **vars(limits))
            theirs = copy.deepcopy(self.prompt)  # agents append to it
            AGENT_SEED.set(self.slot.agent_seed)
            self.outcome = await act(agent, self.session, theirs, limits.timeout, self.lost, budget)
            self.error = self.outcome.error
            if self.error is None:
                self.grade = await _grade(self.session, self.outcome.answer)
        except errors.Error as error:
            self.error = explain(error)

    def episode(self, agent_name: str, secrets: Secrets) -> Episode:
        def short(text: str) -> str:
            text = secrets.scrub(text)
            return text if len(text) <= _TEXT_IN_LINE else f"{text[:_TEXT_IN_LINE]}[cut]"

        outcome, grade = self.outcome or Outcome(Answer()), self.grade
        parts = grade.parts if grade else ()
        return Episode(
            **vars(self.slot),
            agent=agent_name,
            status="graded" if grade else "error",
            reward=grade.reward if grade else None,
            error=self.error and secrets.scrub(self.error),
            reason=short(grade.reason) if grade else "",
            graded_by=grade.graded_by if grade else None,
            parts=[{**vars(part), "reason": short(part.reason)} for part in parts],
            answer=short(outcome.answer.text),
            stop_reason=outcome.answer.stop_reason if self.outcome else None,
            stop_detail=outcome.detail and short(outcome.detail),
            steps=outcome.steps,
            input_tokens=outcome.answer.input_tokens,
            output_tokens=outcome.answer.output_tokens,
            started=self._started,
            seconds=round(time.monotonic() - self._clock, 4),
            trace=traces.relative_path(self.slot.id),
        )

    async def trace(self) -> AsyncIterator[dict[str, Any]]:
        if self.prompt is not None:
            yield {"type": "prompt", "prompt": self.prompt}
        try:
            if self.lost.done():
                raise errors.Unavailable(self.lost.result())
            if self.session:
                async for event in self.session.trace():
                    yield _call_line(event)
        except errors.Error as error:
            yield {"type": "gap", "error": explain(error)}
        if self.outcome:
            for line in traces.answer_lines(self.outcome.answer):
                yield line
        if self.grade:
            parts = [vars(part) for part in self.grade.parts]
            yield {"type": "grade", **vars(self.grade), "parts": parts}
        else:
            yield {"type": "error", "error": self.error}


def _call_line(event: TraceEvent) -> dict[str, Any]:
    if event.method.startswith("capd.v1.Session."):
        for message in (*event.requests, *event.responses):
            message.pop("messages_json", None)  # the conversation has lines of its own
    return {"type": "call", **vars(event)}


async def _grade(session: Session, answer: Answer) -> Grade:
    try:
        return await session.grade(answer)
    except errors.LimitExceeded:
        # Saying too much must not spare an agent its grade. The grader gets what fits.
        room, kept = MAX_MESSAGE_BYTES // 2, []
        for message in reversed(answer.messages):
            if (room := room - len(json.dumps(message)) - 2) < 0:
                break
            kept.append(message)
        shorter = Transcript(kept[::-1], answer.input_tokens, answer.output_tokens)
        text = answer[: MAX_MESSAGE_BYTES // 16]
        return await session.grade(shorter.answer(text, answer.stop_reason))
