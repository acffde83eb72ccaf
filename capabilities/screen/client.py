"""What `session.browser` and `session.desktop` have in common."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias, TypedDict, Unpack, cast

from capd.capabilities.screen import actions
from capd.capabilities.screen.actions import Action, Keys
from capd.capabilities.screen.values import (
    checked_number,
    checked_region,
    checked_text,
    checked_whole,
)
from capd.core.capability import Link
from capd.core.errors import InvalidArgument
from capd.core.image import Image, ImageFormat
from capd.protos import screen_pb2 as pb

_ACT_SECONDS = 600  # a call may wait for 100 s and type 20,000 characters


class ScreenshotOptions(TypedDict, total=False):
    format: ImageFormat
    quality: int | None
    """Of a JPEG, from 1 to 100."""
    width: int | None
    height: int | None
    """With only one of the two, the picture keeps its proportions."""
    scale: float | None
    region: Sequence[float] | None
    """A close-up of (x, y, width, height). It does not change what coordinates mean."""
    pointer: bool
    """Draws the pointer."""
    settle: bool
    """With False, it does not wait for the screen to settle after earlier actions."""


Look: TypeAlias = bool | ScreenshotOptions


@dataclass(frozen=True)
class Screenshot(Image):
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What has happened that the caller should know of, such as a dialog or a restart."""


@dataclass(frozen=True)
class Outcome:
    """What came of an action."""

    screenshot: Screenshot | None
    """The settled screen, if it was asked for."""
    notes: tuple[str, ...]


class ScreenClient:
    """Coordinates are pixels of the caller's last screenshot of the whole screen.

    With `screenshot=True`, or a dict of `screenshot`'s options, an action also returns the settled
    screen. Keys are named as xdotool, Playwright or pyautogui name them.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._view: pb.ScreenView | None = None

    def view(
        self,
        width: int | None = None,
        height: int | None = None,
        *,
        region: Sequence[float] | None = None,
    ) -> Self:
        """The same screen, always seen as `region` of it at this size. Screenshots show that, and
        coordinates are pixels of that, whatever else has been looked at."""
        viewed = copy.copy(self)
        viewed._view = pb.ScreenView(
            region=checked_region(region),
            width=_optional("width", width),
            height=_optional("height", height),
        )
        return viewed

    async def screenshot(self, **options: Unpack[ScreenshotOptions]) -> Screenshot:
        """The screen, once it has settled after earlier actions. A PNG by default."""
        request = pb.ScreenshotRequest(options=_options(options), view=self._view)
        outcome = _outcome(await self._link.call("Screenshot", request, pb.ScreenResult))
        return cast(Screenshot, outcome.screenshot)

    async def size(self) -> tuple[int, int]:
        """The screen's own width and height."""
        info = await self._info()
        return info.width, info.height

    async def pointer(self) -> tuple[int, int]:
        """Where the pointer is."""
        info = await self._info()
        return int(info.pointer.x), int(info.pointer.y)

    async def act(self, batch: Iterable[Action], *, screenshot: Look = False) -> Outcome:
        """Does several `actions` in one round trip and one step. One bad action refuses all."""
        listed = list(batch) if isinstance(batch, Iterable) else [batch]
        if not all(isinstance(action, Action) for action in listed):
            raise InvalidArgument(
                "act takes a list of actions from capd.capabilities.screen.actions, such as "
                f"[actions.click(10, 20), actions.type('hi')], not {batch!r:.80}."
            )
        options = None
        if isinstance(screenshot, Mapping) or screenshot:
            options = _options(screenshot if isinstance(screenshot, Mapping) else {})
        request = pb.ScreenActRequest(actions=listed, screenshot=options, view=self._view)
        return _outcome(
            await self._link.call("Act", request, pb.ScreenResult, timeout=_ACT_SECONDS)
        )

    async def click(
        self,
        x: float | None = None,
        y: float | None = None,
        count: int = 1,
        *,
        button: str = "left",
        modifiers: Keys = "",
        screenshot: Look = False,
    ) -> Outcome:
        """Clicks the left, middle, right, back or forward button, with `modifiers` held."""
        action = actions.click(x, y, count, button=button, modifiers=modifiers)
        return await self.act([action], screenshot=screenshot)

    async def move(self, x: float, y: float, *, screenshot: Look = False) -> Outcome:
        return await self.act([actions.move(x, y)], screenshot=screenshot)

    async def drag(
        self,
        path: Iterable[Sequence[float]],
        *,
        button: str = "left",
        modifiers: Keys = "",
        screenshot: Look = False,
    ) -> Outcome:
        """Presses at the first point, passes through the others, and releases at the last."""
        action = actions.drag(path, button=button, modifiers=modifiers)
        return await self.act([action], screenshot=screenshot)

    async def scroll(
        self,
        x: float | None = None,
        y: float | None = None,
        *,
        dx: float = 0,
        dy: float = 0,
        modifiers: Keys = "",
        screenshot: Look = False,
    ) -> Outcome:
        """Turns the wheel by notches, to the right and down."""
        action = actions.scroll(x, y, dx=dx, dy=dy, modifiers=modifiers)
        return await self.act([action], screenshot=screenshot)

    async def type(self, text: str, *, screenshot: Look = False) -> Outcome:
        """Types any text. A line break presses Enter, and a tab Tab."""
        return await self.act([actions.type(text)], screenshot=screenshot)

    async def key(self, keys: Keys, repeat: int = 1, *, screenshot: Look = False) -> Outcome:
        """Presses keys: "Enter", "ctrl+a", or several in turn, as in "ctrl+a Delete"."""
        return await self.act([actions.key(keys, repeat)], screenshot=screenshot)

    async def hold(self, keys: Keys, seconds: float, *, screenshot: Look = False) -> Outcome:
        return await self.act([actions.hold(keys, seconds)], screenshot=screenshot)

    async def wait(self, seconds: float, *, screenshot: Look = False) -> Outcome:
        return await self.act([actions.wait(seconds)], screenshot=screenshot)

    async def _info(self) -> pb.ScreenInfo:
        return await self._link.call("Info", pb.ScreenInfoRequest(view=self._view), pb.ScreenInfo)


def _optional(what: str, value: int | None) -> int | None:
    return None if value is None else checked_whole(what, value)


def _options(options: ScreenshotOptions) -> pb.ScreenshotOptions:
    known = ScreenshotOptions.__annotations__
    if unknown := [name for name in options if name not in known]:
        raise InvalidArgument(
            f"A screenshot has no option {unknown[0]!r:.80}. It takes: {', '.join(known)}."
        )
    scale = options.get("scale")
    return pb.ScreenshotOptions(
        format=checked_text("A format", options.get("format", "png")).lower(),
        quality=_optional("quality", options.get("quality")),
        width=_optional("width", options.get("width")),
        height=_optional("height", options.get("height")),
        scale=None if scale is None else checked_number("scale", scale),
        region=checked_region(options.get("region")),
        pointer=bool(options.get("pointer")),
        immediate=not options.get("settle", True),
    )


def _outcome(result: pb.ScreenResult) -> Outcome:
    image, notes = result.screenshot, tuple(result.notes)
    if not result.HasField("screenshot"):
        return Outcome(None, notes)
    image_format = cast(ImageFormat, image.format)
    return Outcome(Screenshot(image.data, image.width, image.height, image_format, notes), notes)
