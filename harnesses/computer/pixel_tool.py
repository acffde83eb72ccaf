"""The `computer` tool, with the verbs that computer-use models are trained on."""

from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from capd.capabilities.screen import actions
from capd.capabilities.screen.wheel import DIRECTIONS, Direction
from capd.core.errors import InvalidArgument
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.computer.shown import ShownScreen

T = TypeVar("T")

_DESCRIPTION = """\
Works a screen of {width} x {height} pixels with a mouse and a keyboard. Coordinates are [x, y] \
from the top left of the screenshot. Every action but cursor_position returns a screenshot, taken \
once the screen has settled.
- screenshot; zoom: a close-up of `region`, which does not change the coordinates
- left_click, right_click, middle_click, double_click, triple_click: at `coordinate`, or where \
the pointer is
- mouse_move: to `coordinate`; cursor_position; left_mouse_down; left_mouse_up
- left_click_drag: from `start_coordinate` to `coordinate`
- scroll: by `scroll_amount` towards `scroll_direction`, at `coordinate`
- type: enters `text`; key: presses the keys in `text`; hold_key: holds them for `duration`
- wait: for `duration`"""

_Verb = Literal[
    "screenshot",
    "zoom",
    "left_click",
    "right_click",
    "middle_click",
    "double_click",
    "triple_click",
    "mouse_move",
    "cursor_position",
    "left_mouse_down",
    "left_mouse_up",
    "left_click_drag",
    "scroll",
    "type",
    "key",
    "hold_key",
    "wait",
]
_Point = Annotated[list[float], Meta(min_length=2, max_length=2, description="[x, y]")]
_Region = Annotated[
    list[float], Meta(min_length=4, max_length=4, description="[left, top, right, bottom]")
]
_Text = Annotated[
    str,
    Meta(
        description="What to type, or keys such as Enter or ctrl+s. With a click, a drag or a "
        "scroll: keys to hold meanwhile."
    ),
]
CLICKS = {
    "left_click": ("left", 1),
    "right_click": ("right", 1),
    "middle_click": ("middle", 1),
    "double_click": ("left", 2),
    "triple_click": ("left", 3),
}


class PixelTool:
    def __init__(self, shown: ShownScreen[Any]) -> None:
        self._shown = shown

    def tool(self) -> Tool:
        description = _DESCRIPTION.format(width=self._shown.width, height=self._shown.height)
        return Tool.from_function(self.computer, description=description)

    async def computer(
        self,
        action: _Verb,
        coordinate: _Point | None = None,
        text: _Text | None = None,
        start_coordinate: _Point | None = None,
        scroll_direction: Direction | None = None,
        scroll_amount: Annotated[int, Meta(ge=0, description="Notches of the wheel.")] = 3,
        duration: Annotated[float, Meta(description="Seconds.")] = 1,
        region: _Region | None = None,
        repeat: Annotated[int, Meta(ge=1, description="How often to press the keys.")] = 1,
    ) -> ToolResult:
        def needs(name: str, value: T | None) -> T:
            if value is None:
                raise InvalidArgument(f"The action {action} needs `{name}`.")
            return value

        shown, held = self._shown, text or ""
        aim = [actions.move(*coordinate)] if coordinate else []
        match action:
            case "screenshot":
                return await shown.look()
            case "zoom":
                return await self._zoom(*needs("region", region))
            case "cursor_position":
                x, y = await shown.screen.pointer()
                return ToolResult(f"The pointer is at ({x}, {y}).")
            case "mouse_move":
                return await shown.act(actions.move(*needs("coordinate", coordinate)))
            case "left_mouse_down":
                return await shown.act(*aim, actions.mouse_down())
            case "left_mouse_up":
                return await shown.act(*aim, actions.mouse_up())
            case "left_click_drag":
                path = [
                    needs("start_coordinate", start_coordinate),
                    needs("coordinate", coordinate),
                ]
                return await shown.act(actions.drag(path, modifiers=held))
            case "scroll":
                dx, dy = DIRECTIONS[needs("scroll_direction", scroll_direction)]
                dx, dy = dx * scroll_amount, dy * scroll_amount
                return await shown.act(
                    actions.scroll(*_at(coordinate), dx=dx, dy=dy, modifiers=held)
                )
            case "type":
                focus = [actions.click(*_at(coordinate))] if coordinate else []
                return await shown.act(*focus, actions.type(needs("text", text)))
            case "key":
                return await shown.act(actions.key(needs("text", text), repeat))
            case "hold_key":
                return await shown.act(actions.hold(needs("text", text), duration))
            case "wait":
                return await shown.act(actions.wait(duration))
        button, count = CLICKS[action]
        return await shown.act(
            actions.click(*_at(coordinate), count, button=button, modifiers=held)
        )

    async def _zoom(self, left: float, top: float, right: float, bottom: float) -> ToolResult:
        shown, width, height = self._shown, right - left, bottom - top
        side = "width" if width * shown.height >= height * shown.width else "height"
        fitted = {side: getattr(shown, side)}
        image = await shown.screen.screenshot(region=(left, top, width, height), **fitted)
        reminder = "This is a close-up. Coordinates are still those of the whole screenshot."
        return ToolResult("\n".join((reminder, *image.notes)), [image])


def _at(coordinate: list[float] | None) -> tuple[float | None, float | None]:
    return (coordinate[0], coordinate[1]) if coordinate else (None, None)
