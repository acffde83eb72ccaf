"""Gemini's computer use functions, of both generations. Points lie on a grid of 1000 x 1000.

A result's text is JSON: `text` and, in a browser, the page's `url`.
"""

import dataclasses
import json
import re
import typing
from collections.abc import Iterator
from typing import Any, Literal

from capd.capabilities.browser import BrowserClient
from capd.capabilities.screen import actions
from capd.capabilities.screen.wheel import DIRECTIONS, NOTCH_PIXELS, Direction
from capd.core import errors
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.computer.pixel_tool import CLICKS
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.native.actions import Given, action_tool
from capd.harnesses.native.screens import always_pictured, lines

_Function = Literal[
    "click", "double_click", "triple_click", "middle_click", "right_click", "mouse_down",
    "mouse_up", "move", "type", "drag_and_drop", "scroll", "wait", "press_key", "key_down",
    "key_up", "hotkey", "take_screenshot", "navigate", "go_back", "go_forward",
    "open_web_browser", "click_at", "hover_at", "type_text_at", "key_combination",
    "scroll_document", "scroll_at", "search", "wait_5_seconds",
]  # fmt: skip
FUNCTIONS: tuple[str, ...] = typing.get_args(_Function)
_NUMBERS = (
    *("x", "y", "destination_x", "destination_y", "start_x", "start_y", "end_x", "end_y"),
    *("magnitude", "magnitude_in_pixels", "seconds"),
)
_ARGUMENTS = {
    "action": _Function,
    **dict.fromkeys(_NUMBERS, float),
    **dict.fromkeys(("text", "key", "url", "intent"), str),
    **dict.fromkeys(("press_enter", "clear_before_typing"), bool),
    "keys": str | list[str],
    "direction": Direction,
}
_GRID = 1000


def tool(shown: ShownScreen[Any], browser: BrowserClient | None) -> Tool:
    async def act(given: Given) -> ToolResult:
        match given["action"]:
            case "take_screenshot" | "open_web_browser":
                return ToolResult()
            case "search":
                raise errors.InvalidArgument("There is no search engine here. Use navigate.")
            case "navigate" if browser:
                notes = (await browser.goto(given["url"])).notes
            case "go_back" if browser:
                notes = (await browser.back()).notes
            case "go_forward" if browser:
                notes = (await browser.forward()).notes
            case "navigate" | "go_back" | "go_forward":
                raise errors.InvalidArgument("This is a desktop. Use a browser's own controls.")
            case _:
                batch = _actions(given, (shown.width, shown.height))
                notes = (await shown.screen.act(batch)).notes
        return ToolResult(lines(*notes))

    description = "Uses the mouse and the keyboard, then shows the screen. x and y are 0 to 999."
    pictured = always_pictured(action_tool("computer", description, _ARGUMENTS, act), shown)

    async def run(args: dict[str, Any]) -> ToolResult:
        result = await pictured.run(args)
        told = {"text": result.text, **({"url": await _url(browser)} if browser else {})}
        return dataclasses.replace(result, text=json.dumps(told))

    return dataclasses.replace(pictured, run=run)


async def _url(browser: BrowserClient) -> str:
    """The API refuses a browser's result without one."""
    try:
        return (await browser.state()).url[:4096]
    except (errors.PageError, errors.Restarting):
        return "about:blank"


def _actions(given: Given, size: tuple[int, int]) -> Iterator[actions.Action]:
    def at(prefix: str = "") -> tuple[int, int]:
        x, y = given[f"{prefix}x"], given[f"{prefix}y"]
        if not (0 <= x <= _GRID and 0 <= y <= _GRID):
            raise errors.InvalidArgument(f"x and y run from 0 to 999, unlike ({x:g}, {y:g}).")
        width, height = size
        return min(int(x * width / _GRID), width - 1), min(int(y * height / _GRID), height - 1)

    match name := given["action"]:
        case "move" | "hover_at":
            yield actions.move(*at())
        case "mouse_down" | "mouse_up":
            yield actions.move(*at())
            yield actions.mouse_down() if name == "mouse_down" else actions.mouse_up()
        case "type" | "type_text_at":
            older = name == "type_text_at"
            if older or "x" in given:
                yield actions.click(*at())
            if given.get("clear_before_typing", older):
                yield actions.key("ctrl+a Backspace")
            yield actions.type(given["text"] + "\n" * given.get("press_enter", older))
        case "drag_and_drop":
            ends = ("start_", "end_") if "start_x" in given else ("", "destination_")
            yield actions.drag(map(at, ends))
        case "scroll" | "scroll_at" | "scroll_document":
            side = size[given["direction"] in ("up", "down")]
            usual = 300 if name == "scroll" else 800 * side / _GRID
            on_grid = given["magnitude"] * side / _GRID if "magnitude" in given else usual
            notches = given.get("magnitude_in_pixels", on_grid) / NOTCH_PIXELS
            x, y = (size[0] // 2, size[1] // 2) if name == "scroll_document" else at()
            dx, dy = DIRECTIONS[given["direction"]]
            yield actions.scroll(x, y, dx=dx * notches, dy=dy * notches)
        case "wait" | "wait_5_seconds":
            yield actions.wait(given.get("seconds", 1 if name == "wait" else 5))
        case "hotkey" | "key_combination":
            yield actions.key(_keys(given["keys"]))
        case "press_key":
            yield actions.key(_keys(given["key"]))
        case "key_down":
            yield actions.key_down(given["key"])
        case "key_up":
            yield actions.key_up(given["key"])
        case _:
            button, count = CLICKS.get(name, CLICKS["left_click"])
            yield actions.click(*at(), count, button=button)


def _keys(keys: str | list[str]) -> str:
    """The model presses a Mac's shortcuts, and these screens are Linux's."""
    chord = keys if isinstance(keys, str) else "+".join(keys)
    return re.sub(r"(?i)\b(meta|cmd|command)(?=\+)", "ctrl", chord)
