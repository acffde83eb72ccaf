"""Tasks that a task file's rows describe, graded by the `@env.reward` functions that they name."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from capd.core import errors
from capd.core.answer import Answer, Message, Prompt
from capd.core.grade import Grade
from capd.environment.task import Task
from capd.graders.checks import Check, combine

if TYPE_CHECKING:
    from capd.client.session import Session

_PARAMETERS = ("answer", "messages", "s", "session", "task", "args")
_ROLES = ("system", "developer", "user", "assistant", "tool")


class RowTask(Task):
    """Plays a row's messages, and grades by the rewards that it lists."""

    messages: list[dict[str, Any]] = []  # noqa: RUF012 - each task gets a copy
    rewards: list[str]
    tools: list[str] | None = None
    variables: dict[str, Any] = {}  # noqa: RUF012
    metadata: dict[str, Any] = {}  # noqa: RUF012

    secrets: ClassVar[Mapping[str, str]]
    _rewards: ClassVar[Mapping[str, Check]]

    async def setup(self, s: "Session") -> Prompt:
        return self._prompt()

    async def grade(self, s: "Session", answer: Answer) -> float | Grade:
        messages = answer.messages or [*self._prompt(), {"role": "assistant", "content": answer}]
        known = dict(zip(_PARAMETERS, (answer, messages, s, s, self, self), strict=True))

        def bound(check: Check) -> Check:
            wanted = {name: known[name] for name in inspect.signature(check.function).parameters}
            return replace(check, function=functools.partial(check.function, **wanted))

        return await combine(*(bound(self._rewards[name]) for name in self.rewards))

    def _prompt(self) -> list[Message]:
        return [
            {**message, "content": self._filled(message.get("content"))}
            for message in self.messages
        ]

    def _filled(self, content: Any) -> Any:
        """With `$name` and `${name}` replaced. Any other dollar sign is text."""

        def variable(match: re.Match[str]) -> str:
            value = self.variables.get(match[1] or match[2], match[0])
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

        if isinstance(content, list):
            return [self._filled(part) for part in content]
        if isinstance(content, dict) and "text" in content:
            return {**content, "text": self._filled(content["text"])}
        if isinstance(content, str):
            return re.sub(r"\$(?:(\w+)|\{(\w+)\})", variable, content)
        return content


def check_reward(function: Callable[..., Any]) -> None:
    if not inspect.isroutine(function):
        raise errors.InvalidArgument(
            f"@env.reward goes on a function, not {function!r:.80}. Its settings are keywords."
        )
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name not in _PARAMETERS or str(parameter).startswith("*"):
            raise errors.InvalidArgument(
                f"The reward {function.__name__} cannot take {parameter.name!r}. "
                f"It may take: {', '.join(_PARAMETERS)}."
            )


def check_row(task: type[RowTask], args: Mapping[str, Any]) -> None:
    """What types alone do not catch, so that a wrong row is refused before any is played."""
    rewards = args["rewards"]
    for name in rewards:
        if name not in task._rewards:
            raise errors.unknown("reward", name[:80], task._rewards)
    if len(set(rewards)) < len(rewards):
        raise errors.InvalidArgument('"rewards" lists a name twice.')
    if not any(task._rewards[name].weight for name in rewards):
        raise errors.InvalidArgument('"rewards" must list a reward with a weight above 0.')
    if task.setup is RowTask.setup and not args["messages"]:
        raise errors.InvalidArgument('"messages" must hold at least one message.')
    for index, message in enumerate(args["messages"]):
        has_content = isinstance(message.get("content"), str | list) or message.get("tool_calls")
        if message.get("role") not in _ROLES or not has_content:
            raise errors.InvalidArgument(
                f'messages[{index}] needs "content", and a "role" from {", ".join(_ROLES)}, '
                f"but is {message!r:.120}."
            )
