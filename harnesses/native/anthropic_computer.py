"""Claude's computer: the toolset's members, which are also the older tool's actions."""

import dataclasses
from typing import Any

from capd.capabilities.screen.actions import Action
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.computer.pixel_tool import PixelTool
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.native.screens import lines


class _ShownOnRequest(ShownScreen[Any]):
    """Claude sends several actions in a turn, and asks for a screenshot when it wants one."""

    async def act(self, *batch: Action) -> ToolResult:
        return ToolResult(lines("Done.", *(await self.screen.act(batch)).notes))


def pixel_tool(shown: ShownScreen[Any]) -> Tool:
    tool = PixelTool(_ShownOnRequest(shown.screen, shown.width, shown.height)).tool()

    async def run(args: dict[str, Any]) -> ToolResult:
        if "key" in args and not args.get("text"):  # older models' name for the keys to hold
            args["text"] = args.pop("key")
        return await tool.run(args)

    description = (
        f"Works a screen of {shown.width} x {shown.height} pixels with a mouse and a keyboard. "
        "Only screenshot and zoom return a picture."
    )
    return dataclasses.replace(tool, description=description, run=run)
