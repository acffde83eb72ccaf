"""What a desktop offers beside its pixels. The docstrings are what the model reads."""

from typing import Annotated

from msgspec import Meta

from capd.capabilities.desktop import DesktopClient, Window
from capd.core import errors
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.computer.shown import ShownScreen

_MOST_CHARACTERS = 20_000


class DesktopTools:
    def __init__(self, shown: ShownScreen[DesktopClient]) -> None:
        self._shown = shown
        self._desktop = shown.screen

    def tools(self) -> list[Tool]:
        return [Tool.from_function(tool) for tool in (self.launch, self.windows, self.clipboard)]

    async def launch(
        self,
        command: Annotated[str, Meta(description="A program and its arguments. No shell runs it.")],
    ) -> ToolResult:
        """Starts a graphical program, waits for its window, and shows the screen."""
        try:
            window = await self._desktop.launch(command)
        except errors.Timeout as error:
            return ToolResult(str(error), is_error=True)
        return await self._shown.look(f"Opened window {_line(window)}")

    async def windows(
        self, focus: Annotated[int, Meta(description="A window's id.")] | None = None
    ) -> ToolResult:
        """Lists the open windows, front first. With `focus`, brings that one to the front."""
        if focus is not None:
            return await self._shown.look(_line(await self._desktop.focus(focus)))
        lines = map(_line, reversed(await self._desktop.windows()))
        return ToolResult("\n".join(lines) or "No window is open.")

    async def clipboard(self, text: str | None = None) -> str:
        """Reads the clipboard or, with `text`, puts that on it."""
        if text is not None:
            await self._desktop.set_clipboard(text)
            return "Copied."
        held = await self._desktop.clipboard()
        cut = len(held) - _MOST_CHARACTERS
        if cut > 0:
            return f"{held[:_MOST_CHARACTERS]}\n[... {cut} more characters]"
        return held or "The clipboard holds no text."


def _line(window: Window) -> str:
    return (
        f"{window.id}: {window.title[:200]!r} ({window.program[:80]}) at ({window.x}, {window.y}), "
        f"{window.width} x {window.height}{', active' if window.active else ''}"
    )
