"""What a screen must do for `ScreenService` to drive it. Points are the screen's own pixels."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from capd.capabilities.screen.keys import Key
from capd.core.image import Image, ImageFormat

Button = Literal["left", "middle", "right", "back", "forward"]


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Frame:
    """A whole screen: rows of blue, green, red and one unused byte, from the top left."""

    data: bytes | bytearray | memoryview
    width: int
    height: int


@dataclass(frozen=True)
class Shot:
    """A screenshot that is wanted: `box` of the screen, at `width` x `height`."""

    box: Box
    width: int
    height: int
    format: ImageFormat
    quality: int
    pointer: bool


class ScreenBackend(Protocol):
    """Calls come one at a time, and each must end by a deadline of its own."""

    async def size(self) -> tuple[int, int]: ...

    async def position(self) -> tuple[int, int]:
        """Where the pointer is."""

    async def move(self, x: int, y: int) -> None: ...

    async def button(self, button: Button, down: bool, count: int) -> None:
        """`count` is 2 for the second click of a double click, and so on."""

    async def wheel(self, dx: float, dy: float) -> None:
        """In notches, to the right and down."""

    async def key(self, key: Key, down: bool) -> None:
        """Shift is already down for a key that is `shifted`."""

    async def type(self, text: str) -> None:
        """`keys.for_character` accepts every character, and line breaks are single."""

    async def settle(self) -> None:
        """Waits until what earlier input caused is on the screen: at once, if it already is."""

    async def capture(self, shot: Shot) -> Frame | Image:
        """The whole screen, whose `size` has just been asked, with the pointer if `shot` wants it.

        An `Image` that is just what `shot` wants is passed on as it is. Anything else is cropped,
        scaled and encoded for it.
        """
