"""What an agent is given, and what it returns."""

from collections.abc import Iterable
from typing import Any, Self, TypeAlias

Message: TypeAlias = dict[str, Any]
"""One turn of a conversation, in the Chat Completions shape: `role`, `content` and so on."""

Prompt: TypeAlias = str | list[Message]


class Answer(str):
    """An agent's final text, with the conversation, its token counts and why it stopped."""

    messages: list[Message]
    input_tokens: int
    output_tokens: int
    stop_reason: str
    _whole: "Answer | None" = None

    def __new__(
        cls,
        text: str = "",
        *,
        messages: Iterable[Message] = (),
        input_tokens: int = 0,
        output_tokens: int = 0,
        stop_reason: str = "done",
    ) -> Self:
        answer = super().__new__(cls, text)
        answer.messages = list(messages)
        answer.input_tokens = input_tokens
        answer.output_tokens = output_tokens
        answer.stop_reason = stop_reason
        return answer

    @property
    def text(self) -> str:
        return str(self)

    @property
    def with_thinking(self) -> "Answer":
        """A grader is given an answer without the model's thinking. This is the whole of it."""
        return self if self._whole is None else self._whole
