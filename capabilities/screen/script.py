"""Checks a batch of actions, and breaks it into the strokes that a backend can make."""

import itertools
import math
import typing
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from capd.capabilities.screen import keys
from capd.capabilities.screen.backend import Button
from capd.capabilities.screen.keys import Key
from capd.capabilities.screen.views import View
from capd.core.errors import InvalidArgument, LimitExceeded
from capd.protos import screen_pb2 as pb

MOST_SECONDS = 100
MOST_CHARACTERS = 20_000
MOST_STROKES = 10_000
_MOST_NOTCHES = 1000
_DRAG_PAUSE = 0.015
_DRAG_STEPS = 8


class Move(NamedTuple):
    x: int
    y: int


class ButtonStroke(NamedTuple):
    button: Button
    down: bool
    click: int = 1


class KeyStroke(NamedTuple):
    key: Key
    down: bool
    lasting: bool = False
    """From key_down or key_up. The keys of any other action leave those as they are."""


class Wheel(NamedTuple):
    dx: float
    dy: float


class Text(NamedTuple):
    text: str


class Pause(NamedTuple):
    seconds: float


Stroke: TypeAlias = Move | ButtonStroke | KeyStroke | Wheel | Text | Pause


def strokes_of(actions: Sequence[pb.ScreenAction], view: View) -> list[Stroke]:
    strokes: list[Stroke] = []
    characters = 0
    for number, action in enumerate(actions, 1):
        characters += len(action.type)
        if characters > MOST_CHARACTERS:
            raise LimitExceeded(f"One call types at most {MOST_CHARACTERS} characters. Split it.")
        try:
            strokes += itertools.islice(_strokes(action, view), MOST_STROKES + 1)
        except InvalidArgument as error:
            if len(actions) == 1:
                raise
            raise InvalidArgument(f"Action {number}: {error} Nothing was done.") from None
        if len(strokes) > MOST_STROKES:
            raise LimitExceeded(
                f"One call makes at most {MOST_STROKES} moves, presses and releases. Split it."
            )
    if sum(stroke.seconds for stroke in strokes if isinstance(stroke, Pause)) > MOST_SECONDS:
        raise LimitExceeded(f"One call waits for at most {MOST_SECONDS} s in all. Split it.")
    return strokes


def _strokes(action: pb.ScreenAction, view: View) -> Iterator[Stroke]:
    match kind := action.WhichOneof("kind"):
        case "move":
            yield Move(*view.to_screen(action.move))
        case "click":
            yield from _aim(action.click, view)
            yield from _holding(action.click.modifiers, _clicks(action.click))
        case "drag":
            yield from _holding(action.drag.modifiers, _drag(action.drag, view))
        case "scroll":
            scroll = action.scroll
            if not (abs(scroll.dx) <= _MOST_NOTCHES and abs(scroll.dy) <= _MOST_NOTCHES):
                raise InvalidArgument(f"Scroll by at most {_MOST_NOTCHES} notches of the wheel.")
            yield from _aim(scroll, view)
            yield from _holding(scroll.modifiers, iter([Wheel(scroll.dx, scroll.dy)]))
        case "type":
            for character in set(action.type):
                keys.for_character(character)
            yield Text(action.type.replace("\r\n", "\n").replace("\r", "\n"))
        case "key":
            repeat = _count("repeat", action.key.repeat, action.key.HasField("repeat"), 1000)
            chords = keys.parse(action.key.keys)
            for _, chord in itertools.product(range(repeat), chords):
                yield from (KeyStroke(key, True) for key in chord)
                yield from (KeyStroke(key, False) for key in reversed(chord))
        case "hold":
            keys.parse(action.hold.keys)  # here they cannot be left out
            yield from _holding(action.hold.keys, iter([_pause(action.hold.seconds)]))
        case "wait":
            yield _pause(action.wait)
        case "key_down":
            yield from (KeyStroke(key, True, True) for key in _together(action.key_down))
        case "key_up":
            yield from (KeyStroke(key, False, True) for key in reversed(_together(action.key_up)))
        case "mouse_down" | "mouse_up":
            yield ButtonStroke(_button(getattr(action, kind)), kind == "mouse_down")
        case _:
            raise InvalidArgument("An action is empty, or of a kind that this daemon lacks.")


def _aim(action: pb.ScreenAction.Click | pb.ScreenAction.Scroll, view: View) -> Iterator[Stroke]:
    if action.HasField("at"):
        yield Move(*view.to_screen(action.at))


def _holding(names: str, strokes: Iterator[Stroke]) -> Iterator[Stroke]:
    held = _together(names) if names else []
    yield from (KeyStroke(key, True) for key in held)
    yield from strokes
    yield from (KeyStroke(key, False) for key in reversed(held))


def _together(names: str) -> list[Key]:
    return list({key.place: key for chord in keys.parse(names) for key in chord}.values())


def _clicks(click: pb.ScreenAction.Click) -> Iterator[Stroke]:
    button = _button(click.button)
    for number in range(1, _count("count", click.count, click.HasField("count"), 100) + 1):
        yield ButtonStroke(button, True, number)
        yield ButtonStroke(button, False, number)


def _drag(drag: pb.ScreenAction.Drag, view: View) -> Iterator[Stroke]:
    if not 2 <= len(drag.path) <= 1000:
        raise InvalidArgument(f"A drag's path has 2 to 1000 points, not {len(drag.path)}.")
    button = _button(drag.button)
    path = [view.to_screen(point) for point in drag.path]
    yield Move(*path[0])
    yield ButtonStroke(button, True)
    # Programs begin a drag only after some motion, and pick its target from the motion after that.
    steps = math.ceil(_DRAG_STEPS / (len(path) - 1))
    for (x0, y0), (x1, y1) in itertools.pairwise(path):
        for step in range(1, steps + 1):
            yield Pause(_DRAG_PAUSE)
            yield Move(x0 + (x1 - x0) * step // steps, y0 + (y1 - y0) * step // steps)
    yield Pause(3 * _DRAG_PAUSE)
    yield ButtonStroke(button, False)


def _button(name: str) -> Button:
    known: tuple[Button, ...] = typing.get_args(Button)
    for button in known:
        if button == (name.lower() or "left"):
            return button
    raise InvalidArgument(f"There is no button {name!r:.80}. Use one of: {', '.join(known)}.")


def _count(what: str, value: int, given: bool, most: int) -> int:
    if given and not 1 <= value <= most:
        raise InvalidArgument(f"{what} is from 1 to {most}, not {value}.")
    return value or 1


def _pause(seconds: float) -> Pause:
    if not 0 <= seconds <= MOST_SECONDS:
        raise InvalidArgument(f"A wait is from 0 to {MOST_SECONDS} s, not {seconds:g}.")
    return Pause(seconds)
