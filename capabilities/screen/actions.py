"""Actions as values, for `screen.act([...])`. Each is described at the client's method."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from capd.capabilities.screen.values import checked_number, checked_text, checked_whole
from capd.core.errors import InvalidArgument
from capd.protos import screen_pb2 as pb

__all__ = [
    "click",
    "drag",
    "hold",
    "key",
    "key_down",
    "key_up",
    "mouse_down",
    "mouse_up",
    "move",
    "scroll",
    "type",
    "wait",
]

Action: TypeAlias = pb.ScreenAction
Keys: TypeAlias = str | Sequence[str]
"""Such as "ctrl+a", or a list of keys that are pressed together."""


def move(x: float, y: float) -> Action:
    return Action(move=_point(x, y))


def click(
    x: float | None = None,
    y: float | None = None,
    count: int = 1,
    *,
    button: str = "left",
    modifiers: Keys = "",
) -> Action:
    return Action(
        click=Action.Click(
            at=_place(x, y),
            button=checked_text("A button", button),
            count=checked_whole("count", count),
            modifiers=_keys(modifiers),
        )
    )


def drag(path: Iterable[Sequence[float]], *, button: str = "left", modifiers: Keys = "") -> Action:
    try:
        points = [_point(*point) for point in path]
    except TypeError:
        raise InvalidArgument(
            f"A path is a list of points, such as [(10, 10), (90, 40)], not {path!r:.80}."
        ) from None
    button = checked_text("A button", button)
    return Action(drag=Action.Drag(path=points, button=button, modifiers=_keys(modifiers)))


def scroll(
    x: float | None = None,
    y: float | None = None,
    *,
    dx: float = 0,
    dy: float = 0,
    modifiers: Keys = "",
) -> Action:
    dx, dy = checked_number("dx", dx), checked_number("dy", dy)
    return Action(scroll=Action.Scroll(at=_place(x, y), dx=dx, dy=dy, modifiers=_keys(modifiers)))


def type(text: str) -> Action:
    return Action(type=checked_text("What is typed", text))


def key(keys: Keys, repeat: int = 1) -> Action:
    return Action(key=Action.Press(keys=_keys(keys), repeat=checked_whole("repeat", repeat)))


def hold(keys: Keys, seconds: float) -> Action:
    return Action(hold=Action.Hold(keys=_keys(keys), seconds=checked_number("seconds", seconds)))


def wait(seconds: float) -> Action:
    return Action(wait=checked_number("seconds", seconds))


def key_down(keys: Keys) -> Action:
    return Action(key_down=_keys(keys))


def key_up(keys: Keys) -> Action:
    return Action(key_up=_keys(keys))


def mouse_down(button: str = "left") -> Action:
    return Action(mouse_down=checked_text("A button", button))


def mouse_up(button: str = "left") -> Action:
    return Action(mouse_up=checked_text("A button", button))


def _point(x: object, y: object) -> pb.ScreenPoint:
    return pb.ScreenPoint(x=checked_number("x", x), y=checked_number("y", y))


def _place(x: float | None, y: float | None) -> pb.ScreenPoint | None:
    return None if x is None and y is None else _point(x, y)


def _keys(keys: Keys) -> str:
    if isinstance(keys, list | tuple):
        spelled = {" ": "space", "\n": "Enter", "\r": "Enter", "\t": "Tab"}
        names = [checked_text("A key", name) for name in keys]
        return "+".join(spelled.get(name, name) for name in names)
    return checked_text("A key", keys)
