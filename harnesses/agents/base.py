"""What an agent is, and how it leaves its conversation where the runner can find it.

A factory in the `capd.agents` entry points takes the text after the colon as its one positional
argument, if it needs one, and the agent's arguments as keywords. It returns an `Agent`, or an async
context manager that gives one and lasts for the run. An agent may have `max_parallel`, which caps
the episodes that are played at once; `check_tasks(manifest, names)`, which raises for tasks that it
cannot play; and `files`, the paths that it was set up from, whose edits a resumed run warns of.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Message, Prompt, Tokens

Agent: TypeAlias = Callable[[Session, Prompt], Awaitable[str | None]]


class OutOfQuota(errors.Unavailable):
    """No episode can go on until someone acts. This one is an error, and the run stops."""


@dataclass
class Budget:
    """The tokens of a whole run, which its episodes share."""

    limit: int | None = None
    spent: int = 0
    refusal: str | None = None
    """What a provider said, when the account's own quota ran out."""

    @property
    def exhausted(self) -> str | None:
        """Why nothing more may be spent."""
        if self.limit is None or self.spent < self.limit:
            return self.refusal
        return (
            f"The run has used {self.spent:,} tokens, and its budget is {self.limit:,}. "
            "Raise --token-budget, or leave it out."
        )

    def check(self) -> None:
        if reason := self.exhausted:
            raise OutOfQuota(reason)


@dataclass
class Transcript:
    """An episode's conversation as it grows, so that an agent which is stopped loses none of it."""

    messages: list[Message] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    outage: str | None = None
    """Why the model's server is failing, while it is. Time that runs out then is not a zero."""
    budget: Budget = field(default_factory=Budget)
    tools: list[dict[str, Any]] = field(default_factory=list)
    sequences: list[Tokens] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, answer: Answer) -> Self:
        """Raises for token ids that no trace could hold, or no trainer use."""
        sequences = [
            Tokens([*map(int, one.ids)], [*map(float, one.logprobs)], [*map(int, one.mask)])
            for one in answer.sequences
        ]
        if any(not len(one.ids) == len(one.logprobs) == len(one.mask) for one in sequences):
            raise ValueError("An answer's token ids, logprobs and mask must have one length.")
        counts = int(answer.input_tokens), int(answer.output_tokens)
        return cls(answer.messages, *counts, tools=answer.tools, sequences=sequences)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def begin(self, system: str | None, prompt: Prompt) -> None:
        if system:
            self.messages.append({"role": "system", "content": system})
        self.messages += (
            [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        )

    def count(self, input_tokens: int, output_tokens: int) -> None:
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.budget.spent += input_tokens + output_tokens

    def sampled(self, seen: Sequence[int], ids: Sequence[int], logprobs: Sequence[float]) -> None:
        """Adds a reply to the last sequence if `seen` continues that, and else begins another."""
        last = self.sequences[-1] if self.sequences else None
        if last is None or list(seen[: len(last.ids)]) != last.ids:
            self.sequences.append(last := Tokens())
        given = seen[len(last.ids) :]
        last.ids += [*given, *ids]
        last.logprobs += [0.0] * len(given) + list(logprobs)
        last.mask += [0] * len(given) + [1] * len(ids)

    def answer(self, text: str, stop_reason: str) -> Answer:
        return Answer(
            text,
            messages=self.messages,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            stop_reason=stop_reason,
            tools=self.tools,
            sequences=self.sequences,
        )


TRANSCRIPT: ContextVar[Transcript] = ContextVar("transcript")
"""Set by the runner for each episode."""

AGENT_SEED: ContextVar[int] = ContextVar("agent_seed")
"""For an agent's own randomness: a hash of the episode's seed and attempt."""
