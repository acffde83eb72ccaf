"""pyautogui's functions, made of a screen's own actions.

The real library mistypes `<`, drops what is not ASCII, raises in a corner, and knows nothing of
a scaled picture. Names and parameters here are pyautogui's.
"""

import base64
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from capd.capabilities.desktop import DesktopClient
from capd.capabilities.screen import actions
from capd.capabilities.screen.actions import Action
from capd.capabilities.screen.script import MOST_STROKES
from capd.capabilities.screen.values import checked_number, checked_text
from capd.core import errors
from capd.harnesses.computer.shown import ShownScreen

# Each function's parameters in order, and the method that does it, with what the name implies.
_CLICK = "x y interval button duration"
_FUNCTIONS: dict[str, tuple[str, str, Mapping[str, Any]]] = {
    "click": ("x y clicks interval button duration", "click", {}),
    "leftClick": ("x y interval duration", "click", {}),
    "rightClick": ("x y interval duration", "click", {"button": "right"}),
    "middleClick": ("x y interval duration", "click", {"button": "middle"}),
    "doubleClick": (_CLICK, "click", {"clicks": 2}),
    "tripleClick": (_CLICK, "click", {"clicks": 3}),
    "mouseDown": ("x y button duration", "mouse", {"down": True}),
    "mouseUp": ("x y button duration", "mouse", {"down": False}),
    "moveTo": ("x y duration tween", "move", {}),
    "move": ("x y duration tween", "move", {"relative": True}),
    "dragTo": ("x y duration tween button", "drag", {}),
    "drag": ("x y duration tween button", "drag", {"relative": True}),
    "scroll": ("clicks x y", "scroll", {}),
    "hscroll": ("clicks x y", "scroll", {"sideways": True}),
    "write": ("message interval", "write", {}),
    "press": ("keys presses interval", "press", {}),
    "hotkey": ("keys interval", "hotkey", {}),
    "keyDown": ("key", "key", {"down": True}),
    "keyUp": ("key", "key", {"down": False}),
    "sleep": ("seconds", "sleep", {}),
    "position": ("", "position", {}),
    "size": ("", "size", {}),
    "onScreen": ("x y", "on_screen", {}),
    "screenshot": ("region", "screenshot", {}),
    "copy": ("text", "copy", {}),
    "paste": ("", "paste", {}),
}
_ALIASES = {
    "moveRel": "move",
    "dragRel": "drag",
    "vscroll": "scroll",
    "typewrite": "write",
    "shortcut": "hotkey",
}
_PARAMETERS = {"xOffset": "x", "yOffset": "y"}
_COSMETIC = ("duration", "tween", "logScreenshot", "_pause")
_BUTTONS = {"primary": "left", "secondary": "right", 1: "left", 2: "middle", 3: "right"}
_PAUSE = 0.1  # after each function, as in pyautogui: snippets count on it


class Gui:
    """For one snippet."""

    def __init__(self, shown: ShownScreen[Any]) -> None:
        self.notes: list[str] = []
        self._shown = shown
        self._screen = shown.screen
        self._releases: dict[str, Action] = {}

    async def call(self, name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if _ALIASES.get(name, name) not in _FUNCTIONS:
            unknown = errors.unknown("pyautogui function", name[:80], [*_FUNCTIONS, *_ALIASES])
            raise errors.InvalidArgument(str(unknown))
        order, method, implied = _FUNCTIONS[_ALIASES.get(name, name)]
        if method == "hotkey" and not (len(args) == 1 and isinstance(args[0], list | tuple)):
            args = [args]
        known = [*order.split(), *_COSMETIC]
        given = dict(zip(known, args, strict=False))
        given |= {_PARAMETERS.get(key, key): value for key, value in keywords.items()}
        function = getattr(self, f"_{method}")
        try:
            if not given.keys() <= set(known):
                raise TypeError
            wanted = {key: value for key, value in given.items() if key not in _COSMETIC}
            bound = inspect.signature(function).bind(**{**implied, **wanted})
        except TypeError:
            raise errors.InvalidArgument(f"{name} takes ({', '.join(order.split())}).") from None
        return await function(**bound.arguments)

    async def let_go(self) -> None:
        await self._screen.act(self._releases.values())

    async def _act(self, *batch: Action) -> None:
        self.notes += (await self._screen.act([*batch, actions.wait(_PAUSE)])).notes

    async def _point(self, x: Any, y: Any, relative: bool = False) -> tuple[float, float]:
        if isinstance(x, list | tuple) and len(x) == 2:
            x, y = x
        if relative or x is None or y is None:
            here = await self._screen.pointer()
            return _along(here[0], x, relative), _along(here[1], y, relative)
        return checked_number("x", x), checked_number("y", y)

    async def _aim(self, x: Any, y: Any) -> list[Action]:
        return [] if x is None and y is None else [actions.move(*await self._point(x, y))]

    async def _click(
        self, x: Any = None, y: Any = None, clicks: Any = 1, interval: Any = 0, button: Any = 1
    ) -> None:
        aim = await self._aim(x, y)
        if checked_number("interval", interval) > _PAUSE * 2:  # too slow for a double click
            await self._act(
                *aim, *_spaced([actions.click(button=_button(button))], interval, clicks)
            )
        else:
            await self._act(*aim, actions.click(count=clicks, button=_button(button)))

    async def _mouse(self, down: bool, x: Any = None, y: Any = None, button: Any = 1) -> None:
        name = _button(button)
        stroke = actions.mouse_down(name) if down else actions.mouse_up(name)
        await self._act(*await self._aim(x, y), stroke)
        self._remember(f"{name} button", actions.mouse_up(name), down)

    async def _key(self, key: Any, down: bool) -> None:
        await self._act(actions.key_down(key) if down else actions.key_up(key))
        self._remember(str(key), actions.key_up(key), down)

    async def _move(self, x: Any = None, y: Any = None, relative: bool = False) -> None:
        await self._act(actions.move(*await self._point(x, y, relative)))

    async def _drag(
        self, x: Any = None, y: Any = None, button: Any = 1, relative: bool = False
    ) -> None:
        path = [await self._screen.pointer(), await self._point(x, y, relative)]
        await self._act(actions.drag(path, button=_button(button)))

    async def _scroll(
        self, clicks: Any, x: Any = None, y: Any = None, sideways: bool = False
    ) -> None:
        notches = checked_number("clicks", clicks)
        wheel = actions.scroll(dx=notches) if sideways else actions.scroll(dy=-notches)
        await self._act(*await self._aim(x, y), wheel)

    async def _write(self, message: Any, interval: Any = 0) -> None:
        """`interval` is for programs that lose keys, and none are lost here."""
        if isinstance(message, list | tuple):
            await self._press(message, 1, interval)
        else:
            await self._act(actions.type(str(message)))

    async def _press(self, keys: Any, presses: Any = 1, interval: Any = 0) -> None:
        names = keys if isinstance(keys, list | tuple) else [keys]
        await self._act(*_spaced([actions.key(name) for name in names], interval, presses))

    async def _hotkey(self, keys: Any, interval: Any = 0) -> None:
        await self._act(actions.key(keys))

    async def _sleep(self, seconds: Any) -> None:
        self.notes += (await self._screen.wait(seconds)).notes

    async def _position(self) -> Any:
        return await self._screen.pointer()

    async def _size(self) -> tuple[int, int]:
        return self._shown.width, self._shown.height

    async def _on_screen(self, x: Any, y: Any = None) -> bool:
        x, y = await self._point(x, y)
        return bool(0 <= x < self._shown.width and 0 <= y < self._shown.height)

    async def _screenshot(self, region: Any = None) -> str:
        size = {}
        if isinstance(region, list | tuple) and len(region) == 4:
            size = {"width": region[2], "height": region[3]}
        image = await self._screen.screenshot(region=region, **size)
        self.notes += image.notes
        return base64.b64encode(image.data).decode()

    async def _copy(self, text: Any) -> None:
        await self._desktop().set_clipboard(str(text))

    async def _paste(self) -> str:
        return await self._desktop().clipboard()

    def _desktop(self) -> DesktopClient:
        if not isinstance(self._screen, DesktopClient):
            raise errors.InvalidArgument("Only a desktop has a clipboard. write types any text.")
        return self._screen

    def _remember(self, name: str, release: Action, down: bool) -> None:
        if down:
            self._releases[name] = release
        else:
            self._releases.pop(name, None)


def _along(here: int, value: Any, relative: bool) -> float:
    return here if value is None else checked_number("A coordinate", value) + here * relative


def _button(button: Any) -> str:
    name = _BUTTONS.get(button, button) if isinstance(button, int | str) else button
    return checked_text("A button", name)


def _spaced(strokes: list[Action], interval: Any, times: Any) -> list[Action]:
    if not isinstance(times, int) or not 0 <= times * len(strokes) <= MOST_STROKES:
        raise errors.InvalidArgument(f"A count is from 0 to {MOST_STROKES}, not {times!r:.80}.")
    pause = [actions.wait(interval)] if interval else []
    return [action for stroke in strokes * times for action in (stroke, *pause)]
