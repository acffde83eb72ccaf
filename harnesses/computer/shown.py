"""A screen as a model is shown it."""

import contextlib
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from capd.capabilities.screen.actions import Action
from capd.capabilities.screen.client import ScreenClient
from capd.core import errors
from capd.harnesses.base import ToolResult

Screen = TypeVar("Screen", bound=ScreenClient)

# Providers shrink larger pictures without saying so, and the model's coordinates then miss.
_MOST_SIDE = 1280
_MOST_PIXELS = 1280 * 800


@dataclass(frozen=True)
class ShownScreen(Generic[Screen]):
    screen: Screen
    """Its coordinates are pixels of the model's pictures, whatever else has been looked at."""
    width: int
    height: int

    @classmethod
    async def of(cls, screen: Screen) -> Self:
        with contextlib.suppress(errors.Restarting):  # an earlier death is no reason not to attach
            await screen.size()
        width, height = await screen.size()
        scale = min(1, _MOST_SIDE / max(width, height), (_MOST_PIXELS / (width * height)) ** 0.5)
        width, height = round(width * scale), round(height * scale)
        return cls(screen.view(width, height), width, height)

    async def act(self, *batch: Action) -> ToolResult:
        outcome = await self.screen.act(batch, screenshot=True)
        assert outcome.screenshot is not None
        return ToolResult("\n".join(outcome.notes), [outcome.screenshot])

    async def look(self, *lines: str, is_error: bool = False) -> ToolResult:
        image = await self.screen.screenshot()
        return ToolResult("\n".join(filter(None, (*lines, *image.notes))), [image], is_error)
