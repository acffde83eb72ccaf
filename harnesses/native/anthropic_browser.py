"""Claude's browser toolset. A result's text is JSON: `text`, and the `tabs` as they now are."""

import asyncio
import json
import re
from typing import Any, Literal

import msgspec

from capd.capabilities.browser import BrowserClient, BrowserState
from capd.capabilities.screen.wheel import Direction
from capd.core import errors
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.browser.harness import go
from capd.harnesses.computer.pixel_tool import CLICKS
from capd.harnesses.computer.shown import ShownScreen
from capd.harnesses.native import snapshots
from capd.harnesses.native.actions import Given, action_tool
from capd.harnesses.native.anthropic_computer import pixel_tool
from capd.harnesses.native.screens import lines


class Coordinate(msgspec.Struct, tag="coordinate"):
    x: float
    y: float


class Reference(msgspec.Struct, tag="ref"):
    ref: str


_Action = Literal[
    "navigate", "list_tabs", "new_tab", "switch_tab", "close_tab", "read_page", "get_page_text",
    "find", "form_input", "scroll_to", "screenshot", "zoom", "hover", "mouse_move", "scroll",
    "left_click", "right_click", "middle_click", "double_click", "triple_click",
    "left_click_drag", "left_mouse_down", "left_mouse_up", "type", "key", "hold_key", "wait",
]  # fmt: skip
_ARGUMENTS = {
    "action": _Action,
    "tab_id": str,
    "url": str,
    "target": Coordinate | Reference,
    "from": Coordinate,
    "modifiers": str,
    "text": str,
    "repeat": int,
    "duration": float,
    "scroll_direction": Direction,
    "scroll_amount": int,
    "region": tuple[float, float, float, float],
    "value": str | float | bool,
    "query": str,
    "ref": str,
    "depth": int,
    "filter": Literal["all", "interactive"],
}
_PAGE_CHARACTERS = 45_000
_TREE_CHARACTERS = 1_000_000
_LONGEST_FIELD = 4096
_NOT_ON_ONE_LINE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]+")
_AS_IN_COMPUTER = ("text", "repeat", "duration", "scroll_direction", "scroll_amount", "region")
_WITHOUT_TARGET = ("screenshot", "zoom", "type", "key", "hold_key", "wait")


class Toolset:
    def __init__(self, shown: ShownScreen[BrowserClient]) -> None:
        self._browser = shown.screen
        self._pixels = pixel_tool(shown)

    def tool(self) -> Tool:
        description = "Uses a web browser, by a screenshot's pixels or by read_page's references."
        return action_tool("browser", description, _ARGUMENTS, self._act)

    async def _act(self, given: Given) -> ToolResult:
        browser, notes = self._browser, list[str]()
        if given["action"] == "switch_tab" or (
            "tab_id" in given and given["action"] != "close_tab"
        ):
            state = await browser.state()
            notes += state.notes
            if (tab := _tab_number(given)) != state.tab.id:
                notes += (await browser.switch_tab(tab)).notes
        result = await self._do(given)
        state = await browser.state()
        tabs = [
            {
                "tab_id": str(t.id),
                "title": _field(t.title),
                "url": _field(t.url),
                "active": t.active,
            }
            for t in state.tabs
        ]
        told = {"text": lines(*notes, *state.notes, result.text), "tabs": tabs}
        return ToolResult(json.dumps(told), result.images)

    async def _do(self, given: Given) -> ToolResult:
        browser = self._browser
        match given["action"]:
            case "list_tabs" | "switch_tab":
                return ToolResult("Done.")
            case "get_page_text":
                return ToolResult(await browser.text(max_chars=_PAGE_CHARACTERS))
            case "read_page":
                return ToolResult(await self._read_page(given))
            case "find":
                query, tree = given["query"], await self._tree()
                return ToolResult(await asyncio.to_thread(snapshots.matching, tree, query))
            case "navigate":
                state = await go(browser, given["url"])
                return ToolResult(lines(*state.notes, f"Navigated. {state.tab}"))
            case "new_tab":
                state = await browser.open_tab()
            case "close_tab":
                state = await browser.close_tab(_tab_number(given))
            case _ if isinstance(given.get("target"), Reference):
                state = await self._on_element(given)
            case _:
                return await self._pixels.run(_for_computer(given))
        return ToolResult(lines("Done.", *state.notes))

    async def _tree(self) -> str:
        return await self._browser.snapshot(max_chars=_TREE_CHARACTERS)

    async def _read_page(self, given: Given) -> str:
        choices = given.get("ref"), given.get("depth"), given.get("filter") == "interactive"
        shown = await asyncio.to_thread(snapshots.narrowed, await self._tree(), *choices)
        if len(shown) > _PAGE_CHARACTERS:
            return f"{shown[:_PAGE_CHARACTERS]}\n# Cut. Narrow it with ref, depth or filter."
        return shown

    async def _on_element(self, given: Given) -> BrowserState:
        ref = given["target"].ref
        element = self._browser.element(ref)
        match action := given["action"]:
            case "hover":
                return await element.hover()
            case "scroll_to":
                return await element.scroll_into_view()
            case "form_input":
                if isinstance(value := given["value"], bool):
                    return await element.check(value)
                text = value if isinstance(value, str) else repr(value).removesuffix(".0")
                chooses = snapshots.has_options(await self._tree(), ref)
                return await (element.select(text) if chooses else element.fill(text))
        if action not in CLICKS:
            raise errors.InvalidArgument(f"{action} takes no reference as its target.")
        button, count = CLICKS[action]
        return await element.click(count, button=button, modifiers=given.get("modifiers", ""))


def _for_computer(given: Given) -> dict[str, Any]:
    """The same action, in the computer toolset's words."""
    action = given["action"]
    if action in ("form_input", "scroll_to"):
        raise errors.InvalidArgument(f"The target of {action} is a reference from read_page.")
    args = {name: given[name] for name in _AS_IN_COMPUTER if name in given}
    if action not in _WITHOUT_TARGET:
        args |= {"coordinate": [given["target"].x, given["target"].y]}
        args |= {"text": given.get("modifiers")}
    if action == "left_click_drag":
        args["start_coordinate"] = [given["from"].x, given["from"].y]
    return {**args, "action": "mouse_move" if action == "hover" else action}


def _tab_number(given: Given) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", given["tab_id"]):
        raise errors.NotFound(f"There is no tab {given['tab_id']!r:.80}. See list_tabs.")
    return int(given["tab_id"])


def _field(text: str) -> str:
    """A page chooses its title, and the API refuses a long one or one of several lines."""
    return _NOT_ON_ONE_LINE.sub(" ", text).strip()[:_LONGEST_FIELD]
