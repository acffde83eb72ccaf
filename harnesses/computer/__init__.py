"""Tools with which a model works a desktop or a browser by pixel."""

from collections.abc import Sequence
from typing import Any

from capd.harnesses.base import Harness, Tool, ToolResult
from capd.harnesses.computer.desktop_tools import DesktopTools
from capd.harnesses.computer.pixel_tool import PixelTool
from capd.harnesses.computer.shown import ShownScreen

__all__ = ["ComputerHarness"]


class ComputerHarness(Harness):
    kinds = ("desktop", "browser")

    async def tools(self) -> Sequence[Tool]:
        shown: ShownScreen[Any] = await ShownScreen.of(self.session[self.capability])
        tools = [PixelTool(shown).tool()]
        if self.session.capabilities[self.capability].kind == "desktop":
            return [*tools, *DesktopTools(shown).tools()]

        async def open_url(url: str) -> ToolResult:
            """Opens a web address, and shows the page. The screen has no address bar."""
            state = await shown.screen.goto(url)
            return await shown.look(*state.notes)

        return [*tools, Tool.from_function(open_url)]
