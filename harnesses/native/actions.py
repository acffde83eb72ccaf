"""A tool that does one of many actions, each of which uses some of its arguments."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn

from capd.core import errors
from capd.core.arguments import Arguments
from capd.harnesses.base import Tool, ToolResult


class Given(dict[str, Any]):
    """The arguments that have a value. Asking for another is the model's mistake."""

    def __missing__(self, name: str) -> NoReturn:
        action = next(iter(self.values()))
        raise errors.InvalidArgument(f"{action} needs the argument {name!r}.")


def action_tool(
    name: str,
    description: str,
    types: Mapping[str, Any],
    act: Callable[[Given], Awaitable[ToolResult]],
) -> Tool:
    """The first of `types` names the action. The others are optional."""
    first, *others = types
    arguments = Arguments(
        f"the tool {name}",
        {first: types[first], **{other: types[other] | None for other in others}},
        dict.fromkeys(others),
    )

    async def run(args: dict[str, Any]) -> ToolResult:
        checked = arguments.check(args, strict=False)
        return await act(Given({key: item for key, item in checked.items() if item is not None}))

    return Tool(name, description, arguments.schema, run)
