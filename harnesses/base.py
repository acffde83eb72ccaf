"""The harness interface."""

import abc
import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from capd.client.session import Session
from capd.core.arguments import Arguments
from capd.core.tool_result import ToolResult as ToolResult


@dataclass(frozen=True)
class Tool:
    """Something that a model can call.

    `run` may raise `InvalidArgument`, `FileError`, `NotFound`, `WrongState` or `LimitExceeded`
    for the model's mistakes, or `PageError`, `Restarting` or `Wrecked`: the message becomes an
    error result. Anything else fails the call.
    """

    name: str
    description: str
    schema: Mapping[str, Any]
    """The JSON Schema of its arguments."""
    run: Callable[[dict[str, Any]], Awaitable[ToolResult]]

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Awaitable[ToolResult | str]],
        *,
        name: str | None = None,
        description: str | None = None,
    ) -> Self:
        """A tool from a typed async function or method, described by its docstring.

        Describe and bound an argument with `Annotated[int, msgspec.Meta(description=..., ge=1)]`.
        """
        name = name or function.__name__
        hints = typing.get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters.values()
        arguments = Arguments(
            f"the tool {name}",
            {p.name: hints.get(p.name, Any) for p in parameters},
            {p.name: p.default for p in parameters if p.default is not p.empty},
        )

        async def run(args: dict[str, Any]) -> ToolResult:
            result = await function(**arguments.check_from_model(args))
            return ToolResult(result) if isinstance(result, str) else result

        return cls(name, description or inspect.getdoc(function) or "", arguments.schema, run)


class Harness(abc.ABC):
    """Tools for one capability of one session. Subclasses register in the `capd.harnesses` entry
    points. One may run on the daemon's loop, so it must never block."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of capability that it can attach to."""
    in_daemon: ClassVar[bool] = True
    """False for one that must run in the caller's process."""

    def __init__(self, session: Session, capability: str) -> None:
        self.session = session
        self.capability = capability
        """The capability's name: its client is `self.session[self.capability]`."""

    @abc.abstractmethod
    async def tools(self) -> Sequence[Tool]:
        """Called once, on attaching."""

    async def close(self) -> None:  # noqa: B027 - optional
        """Releases what the tools hold."""
