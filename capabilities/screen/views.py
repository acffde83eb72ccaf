"""Between the pixels of a screenshot and those of the screen."""

import math
from dataclasses import dataclass
from typing import Self, cast

from capd.capabilities.screen.backend import Box, Shot
from capd.core.errors import InvalidArgument
from capd.core.image import ImageFormat
from capd.protos import screen_pb2 as pb

MOST_SIDE = 8192
MOST_PIXELS = 1 << 24  # so that a raw frame fits in one message


@dataclass(frozen=True)
class View:
    """`box` of the screen, shown at `width` x `height`."""

    box: Box
    width: int
    height: int

    @classmethod
    def of(cls, view: pb.ScreenView, screen: tuple[int, int]) -> Self:
        box = Box(0, 0, *screen)
        if view.HasField("region"):
            box = cls(box, *screen).crop(view.region)
        return cls(box, *_sized(box.width, box.height, view.width, view.height))

    def to_screen(self, point: pb.ScreenPoint) -> tuple[int, int]:
        if not (0 <= point.x < self.width and 0 <= point.y < self.height):
            raise InvalidArgument(
                f"The point ({point.x:g}, {point.y:g}) is off the screen, which is {self.width} x "
                f"{self.height}: x runs from 0 to {self.width - 1}, y from 0 to {self.height - 1}."
            )
        box = self.box
        return (
            box.x + _inward(point.x, box.width, self.width),
            box.y + _inward(point.y, box.height, self.height),
        )

    def from_screen(self, x: int, y: int) -> pb.ScreenPoint:
        box = self.box
        return pb.ScreenPoint(
            x=(x - box.x) * self.width // box.width, y=(y - box.y) * self.height // box.height
        )

    def crop(self, region: pb.ScreenRegion) -> Box:
        x, y, width, height = region.x, region.y, region.width, region.height
        if not (0 <= x < x + width <= self.width and 0 <= y < y + height <= self.height):
            raise InvalidArgument(
                f"The region at ({x:g}, {y:g}), {width:g} wide and {height:g} high, is empty or "
                f"goes off the screen, which is {self.width} x {self.height}."
            )
        box = self.box
        left, top = int(x * box.width / self.width), int(y * box.height / self.height)
        right = min(box.width, math.ceil((x + width) * box.width / self.width))
        bottom = min(box.height, math.ceil((y + height) * box.height / self.height))
        return Box(box.x + left, box.y + top, max(1, right - left), max(1, bottom - top))

    def shot(self, options: pb.ScreenshotOptions, close_up: Box | None) -> Shot:
        image_format = {"": "png", "jpg": "jpeg"}.get(options.format, options.format)
        if image_format not in ("png", "jpeg", "raw"):
            raise InvalidArgument(f"A format is png, jpeg or raw, not {options.format!r:.80}.")
        if options.quality > 100:
            raise InvalidArgument(f"A JPEG's quality is from 1 to 100, not {options.quality}.")
        natural = close_up[2:] if close_up else (self.width, self.height)
        asked = (options.width, options.height)
        if options.HasField("scale"):
            if any(asked) or not 0 < options.scale <= MOST_SIDE:
                raise InvalidArgument("A scale is a number above 0, given in place of a size.")
            asked = (_scaled(natural[0], options.scale), _scaled(natural[1], options.scale))
        return Shot(
            close_up or self.box,
            *_sized(*natural, *asked),
            cast(ImageFormat, image_format),
            options.quality or 80,
            options.pointer,
        )


def checked_size(what: str, size: object) -> tuple[int, int]:
    """A screen's size, as an author gives it."""
    match size:
        case (int(width), int(height)) if min(width, height) >= 32 and fits(width, height):
            return width, height
    raise InvalidArgument(
        f"{what} is a width and a height, such as (1280, 800): each from 32 to {MOST_SIDE}, and "
        f"at most {MOST_PIXELS} pixels in all. It cannot be {size!r:.80}."
    )


def fits(width: int, height: int) -> bool:
    return 0 < width <= MOST_SIDE and 0 < height <= MOST_SIDE and width * height <= MOST_PIXELS


def _inward(value: float, real: int, shown: int) -> int:
    """The first real pixel in the shown one, so that it maps back to the same shown pixel."""
    exact = value * real / shown
    return min(real - 1, math.ceil(exact) if real > shown else math.floor(exact))


def _scaled(side: int, factor: float) -> int:
    return max(1, round(side * factor))


def _sized(natural_width: int, natural_height: int, width: int, height: int) -> tuple[int, int]:
    factor = width / natural_width or height / natural_height or 1
    width = width or _scaled(natural_width, factor)
    height = height or _scaled(natural_height, factor)
    if not fits(width, height):
        raise InvalidArgument(
            f"A screenshot of {width} x {height} is too large. A side is at most {MOST_SIDE}, and "
            f"there are at most {MOST_PIXELS} pixels in all."
        )
    return width, height
