"""What an agent is given, and what it returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

Message: TypeAlias = dict[str, Any]
"""One turn of a conversation, in the Chat Completions shape: `role`, `content` and so on."""

Prompt: TypeAlias = str | list[Message]


@dataclass
class Tokens:
    """What a model saw and wrote, exactly as it was sampled. The three lists have one length."""

    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    """Of each sampled token, and 0 for any other."""
    mask: list[int] = field(default_factory=list)
    """1 for a sampled token. 0 for the prompt, tools' output and the chat template's own."""

    @property
    def prompt_length(self) -> int:
        """How many tokens come before the first sampled one."""
        return self.mask.index(1) if 1 in self.mask else len(self.mask)


class Answer(str):
    """An agent's final text, with the conversation, its token counts and why it stopped."""

    messages: list[Message]
    input_tokens: int
    output_tokens: int
    stop_reason: str
    tools: list[dict[str, Any]]
    """What the model was offered, as Chat Completions function specs."""
    sequences: list[Tokens]
    """Empty, unless the agent keeps token ids."""
    _whole: "Answer | None" = None

    def __new__(
        cls,
        text: str = "",
        *,
        messages: Iterable[Message] = (),
        input_tokens: int = 0,
        output_tokens: int = 0,
        stop_reason: str = "done",
        tools: Iterable[dict[str, Any]] = (),
        sequences: Iterable[Tokens] = (),
    ) -> Self:
        answer = super().__new__(cls, text)
        answer.messages = list(messages)
        answer.input_tokens = input_tokens
        answer.output_tokens = output_tokens
        answer.stop_reason = stop_reason
        answer.tools = list(tools)
        answer.sequences = list(sequences)
        return answer

    @property
    def text(self) -> str:
        return str(self)

    @property
    def with_thinking(self) -> "Answer":
        """A grader is given an answer without the model's thinking. This is the whole of it."""
        return self if self._whole is None else self._whole
