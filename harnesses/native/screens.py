"""What the providers' screen tools share."""

import dataclasses
from typing import Any

from capd.core import errors
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.local_kit import MISTAKES

SCREENS = ("desktop", "browser")


def always_pictured(tool: Tool, shown: ShownScreen[Any]) -> Tool:
    """For a provider that wants a screenshot after every call, even after a failed one."""

    async def run(args: dict[str, Any]) -> ToolResult:
        try:
            result = await tool.run(args)
        except errors.SessionClosed:
            raise
        except MISTAKES as mistake:
            result = ToolResult(str(mistake), is_error=True)
        try:
            return await shown.look(result.text, is_error=result.is_error)
        except (errors.PageError, errors.Restarting) as error:
            return ToolResult(lines(result.text, f"There is no screenshot. {error}"), [], True)

    return dataclasses.replace(tool, run=run)


def lines(*texts: str) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))
