"""OpenAI's computer: a batch of actions, and then a screenshot."""

from collections.abc import Iterator
from typing import Any

import msgspec

from capd.capabilities.browser import BrowserClient
from capd.capabilities.screen import actions as do
from capd.capabilities.screen.wheel import NOTCH_PIXELS
from capd.harnesses.base import Tool
from capd.harnesses.browser.harness import go
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.native.screens import always_pictured, lines

_WAIT_SECONDS = 2


class Point(msgspec.Struct):
    x: float
    y: float


class _AtPoint(Point):
    keys: list[str] | None = None


class Click(_AtPoint, tag="click"):
    button: str = "left"


class DoubleClick(_AtPoint, tag="double_click"):
    pass


class Move(_AtPoint, tag="move"):
    pass


class Scroll(_AtPoint, tag="scroll"):
    scroll_x: float = 0
    scroll_y: float = 0


class Drag(msgspec.Struct, tag="drag"):
    path: list[Point]
    keys: list[str] | None = None


class Keypress(msgspec.Struct, tag="keypress"):
    keys: list[str]


class Type(msgspec.Struct, tag="type"):
    text: str


class Wait(msgspec.Struct, tag="wait"):
    pass


class Screenshot(msgspec.Struct, tag="screenshot"):
    pass


_Action = Click | DoubleClick | Move | Scroll | Drag | Keypress | Type | Wait | Screenshot


def tool(shown: ShownScreen[Any]) -> Tool:
    async def computer(actions: list[_Action]) -> str:
        """Does the actions in order and shows the screen. Coordinates are a screenshot's pixels."""
        batch = [ours for theirs in actions for ours in _translated(theirs)]
        return lines(*(await shown.screen.act(batch)).notes) if batch else ""

    return always_pictured(Tool.from_function(computer), shown)


def address_bar(browser: BrowserClient) -> Tool:
    """A screenshot shows the page alone, so the computer cannot reach the browser's own."""

    async def navigate(url: str) -> str:
        """Opens a URL in the browser that the computer shows. Also: "back", "forward", "reload"."""
        state = await go(browser, url)
        return lines(*state.notes, str(state.tab))

    return Tool.from_function(navigate)


def _translated(action: _Action) -> Iterator[do.Action]:
    # The model writes every key in capitals, and names Shift when it means it.
    keys = [key.lower() if len(key) == 1 else key for key in getattr(action, "keys", None) or ()]
    match action:
        case Click(x, y):
            button = "middle" if action.button == "wheel" else action.button
            yield do.click(x, y, button=button, modifiers=keys)
        case DoubleClick(x, y):
            yield do.click(x, y, 2, modifiers=keys)
        case Move(x, y) if keys:
            yield from (do.key_down(keys), do.move(x, y), do.key_up(keys))
        case Move(x, y):
            yield do.move(x, y)
        case Scroll(x, y):
            dx, dy = action.scroll_x / NOTCH_PIXELS, action.scroll_y / NOTCH_PIXELS
            yield do.scroll(x, y, dx=dx, dy=dy, modifiers=keys)
        case Drag(path):
            yield do.drag([(point.x, point.y) for point in path], modifiers=keys)
        case Keypress():
            yield do.key(keys)
        case Type(text):
            yield do.type(text)
        case Wait():
            yield do.wait(_WAIT_SECONDS)
