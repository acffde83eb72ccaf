"""One episode, a step at a time, for trainers that own the loop."""

import contextlib
from collections.abc import Mapping
from typing import Any

from capd.client.daemon import Daemon
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Message, Prompt
from capd.core.grade import Grade
from capd.core.opening import Opening
from capd.harnesses.attaching import attach
from capd.harnesses.base import ToolResult
from capd.harnesses.kit import Kit


class Stepper:
    """What `reset` gives: a started task, and its tools with the agent's rights."""

    prompt: list[Message]
    done: bool
    """The agent's steps or time have run out, or it has been graded."""
    grade: Grade | None
    """With its parts and its reason, once `reward` has been called."""

    def __init__(
        self, session: Session, prompt: Prompt, kit: Kit, stack: contextlib.AsyncExitStack
    ) -> None:
        self.prompt = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        self.done = False
        self.grade = None
        self._session = session
        self._kit = kit
        self._stack = stack

    def list_tools(self, dialect: str = "chat") -> list[dict[str, Any]]:
        """Function specs for "chat", "openai", "anthropic", "gemini" or "mcp"."""
        return self._kit.specs(dialect)

    async def call_tool(self, name: str, args: Mapping[str, Any] | str | None = None) -> ToolResult:
        """A mistake, or a call past a limit, is a result with `is_error`. Our faults are raised."""
        if self.grade:
            raise errors.WrongState("This episode has been graded. Call reset for another.")
        try:
            return await self._kit.call(name, args)
        except (errors.OutOfSteps, errors.OutOfTime) as error:
            self.done = True
            return ToolResult(str(error), is_error=True)

    async def reward(self, answer: str = "", *, messages: list[Message] | None = None) -> float:
        """Ends the episode and grades it, once. `messages` is for a grader that reads the chat."""
        if self.grade is None:
            if not isinstance(answer, str):
                raise errors.InvalidArgument(f"An answer is text, not {answer!r:.80}.")
            limit = (await self._session.info()).limit_reached
            given = answer if isinstance(answer, Answer) else Answer(answer)
            # As in an eval, an agent may answer when its steps are spent, but not when its time is.
            said = Answer(
                "" if limit in ("timeout", "lifetime") else given.text,
                messages=given.messages if messages is None else messages,
                input_tokens=given.input_tokens,
                output_tokens=given.output_tokens,
                stop_reason=limit or given.stop_reason,
            )
            self.done = True
            self.grade = await self._session.grade(said)
        return self.grade.reward

    async def close(self) -> None:
        await self._stack.aclose()


def reset(
    daemon: Daemon,
    task: str,
    args: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    timeout: float | None = None,
    max_steps: int | None = None,
) -> Opening[Stepper]:
    """Starts a task in a new session. The two limits override the task's own."""

    async def opened() -> Stepper:
        if not isinstance(daemon, Daemon):
            raise errors.InvalidArgument(
                f"reset takes what capd.launch or capd.connect gave, not {daemon!r:.80}."
            )
        async with contextlib.AsyncExitStack() as stack:
            session = await stack.enter_async_context(daemon.session(seed))
            prompt = await session.start(task, args, timeout=timeout, max_steps=max_steps)
            kit = await stack.enter_async_context(attach(session.as_agent()))
            return Stepper(session, prompt, kit, stack.pop_all())

    return Opening(opened())
