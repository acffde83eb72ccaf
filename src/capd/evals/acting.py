"""The agent's part of an episode: running it against the clock, and reading how it ended."""

import asyncio
import inspect
import json
import numbers
import time
from dataclasses import dataclass
from typing import Any

from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt
from capd.evals.faults import Fault, explain, fault_of
from capd.harnesses.agents import baselines
from capd.harnesses.agents.base import TRANSCRIPT, Agent, Budget, OutOfQuota, Transcript

_GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Outcome:
    answer: Answer
    steps: int = 0
    detail: str | None = None
    """The mistake that ended it."""
    error: str | None = None
    """Why it must not be graded."""


async def act(
    agent: Agent,
    session: Session,
    prompt: Prompt,
    timeout: float,
    lost: asyncio.Future[str],
    budget: Budget,
) -> Outcome:
    """`lost` resolves, with the reason, if the daemon goes away."""
    transcript = Transcript(budget=budget)
    view = session if agent is baselines.solve else session.as_agent()
    began = time.monotonic()
    task = asyncio.create_task(_call(agent, view, prompt, transcript))
    ends: set[asyncio.Future[Any]] = {task, lost}
    try:
        await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        late = not task.done() or time.monotonic() - began > timeout
    finally:
        if task.cancel():
            await asyncio.wait({task}, timeout=_GRACE_SECONDS)  # it may ignore its cancellation
    result = task.result() if task.done() and not task.cancelled() else asyncio.CancelledError()

    if isinstance(result, OutOfQuota) and not budget.exhausted:
        budget.refusal = str(result)
    if isinstance(result, Answer):
        # A model's agent has counted as it went. Any other tells only now.
        budget.spent += max(result.input_tokens + result.output_tokens - transcript.tokens, 0)
        transcript = Transcript.of(result)
    try:
        if lost.done():
            raise errors.Unavailable(lost.result())
        info = await session.info()
    except errors.Error as error:
        return Outcome(transcript.answer("", "error"), error=explain(error))
    limit = "timeout" if late else info.limit_reached

    if isinstance(result, Answer):
        # An agent may still answer when its steps are spent, but not when its time is.
        text = "" if limit in ("timeout", "lifetime") else result.text
        return Outcome(transcript.answer(text, limit or result.stop_reason), info.steps)
    if transcript.outage and limit and fault_of(result) is not Fault.OUTAGE:
        result = errors.Unavailable(f"{transcript.outage} The agent's time ran out meanwhile.")
    fault = fault_of(result)
    if limit and fault is not Fault.OUTAGE:
        return Outcome(transcript.answer("", limit), info.steps)
    if fault is Fault.MISTAKE:
        return Outcome(transcript.answer("", "mistake"), info.steps, detail=explain(result))
    return Outcome(transcript.answer("", "error"), info.steps, error=explain(result))


async def _call(
    agent: Agent, session: Session, prompt: Prompt, transcript: Transcript
) -> Answer | BaseException:
    """Returns what the agent raises, since a `sys.exit` in a task would stop the whole loop."""
    TRANSCRIPT.set(transcript)
    try:
        returned: object = agent(session, prompt)
        return _as_answer(await returned if inspect.isawaitable(returned) else returned)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return error


def _as_answer(returned: object) -> Answer:
    if not isinstance(returned, Answer):
        if not isinstance(returned, str | numbers.Real | None):
            raise TypeError(f"An agent returns text or a capd.Answer, not {returned!r:.80}.")
        return Answer("" if returned is None else str(returned))
    counts = int(returned.input_tokens), int(returned.output_tokens)
    if min(counts) < 0:
        raise ValueError(f"An answer's token counts must not be negative: {counts}.")
    try:
        json.dumps([returned.messages, returned.tools], allow_nan=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"An answer's messages must be JSON values: {error}.") from None
    return Transcript.of(returned).answer(returned.text, str(returned.stop_reason))
