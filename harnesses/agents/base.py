"""What an agent is, and how it leaves its conversation where the runner can find it.

A factory in the `capd.agents` entry points takes the text after the colon as its one positional
argument, if it needs one, and the agent's arguments as keywords. It returns an `Agent`, or an async
context manager that gives one and lasts for the run. An agent's `max_parallel` attribute, if it has
one, caps the episodes that are played at once.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias

from capd.client.session import Session
from capd.core.answer import Answer, Message, Prompt

Agent: TypeAlias = Callable[[Session, Prompt], Awaitable[str | None]]


@dataclass
class Transcript:
    """An episode's conversation as it grows, so that an agent which is stopped loses none of it."""

    messages: list[Message] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    outage: str | None = None
    """Why the model's server is failing, while it is. Time that runs out then is not a zero."""

    def answer(self, text: str, stop_reason: str) -> Answer:
        return Answer(
            text,
            messages=self.messages,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            stop_reason=stop_reason,
        )


TRANSCRIPT: ContextVar[Transcript] = ContextVar("transcript")
"""Set by the runner for each episode."""

AGENT_SEED: ContextVar[int] = ContextVar("agent_seed")
"""For an agent's own randomness: a hash of the episode's seed and attempt."""
