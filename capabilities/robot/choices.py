"""Checks of what an author chooses for a simulation. This module loads nothing heavy."""

from collections.abc import Iterable, Mapping

from capd.core import errors

SCENES = ("empty", "reach", "pick_place", "push", "stack", "handover")
SO101_CAMERAS = ("front", "wrist")
VARIATIONS = ("poses", "colors", "light", "friction")
FRAME_SIZE = (320, 240)
_MAX_FRAME_SIDE = 2048


def frame_sizes(cameras: object) -> dict[str, tuple[int, int]]:
    if isinstance(cameras, str) or not isinstance(cameras, Iterable):
        raise errors.InvalidArgument(
            'cameras is a list of names, such as ["front"], or maps each name to its '
            f"(width, height). It cannot be {cameras!r:.80}."
        )
    sizes = {}
    for camera in cameras:
        match cameras[camera] if isinstance(cameras, Mapping) else FRAME_SIZE:
            case [int(width), int(height)] if all(
                0 < side <= _MAX_FRAME_SIDE for side in (width, height)
            ):
                sizes[str(camera)] = (int(width), int(height))
            case size:
                raise errors.InvalidArgument(
                    f"The size of camera {camera!r} is (width, height), each from 1 to "
                    f"{_MAX_FRAME_SIDE} pixels, not {size!r:.80}."
                )
    return sizes


def variations(randomize: object) -> tuple[str, ...]:
    if isinstance(randomize, bool):
        return VARIATIONS if randomize else ()
    if isinstance(randomize, str) or not isinstance(randomize, Iterable):
        raise errors.InvalidArgument(
            f"randomize is True, False or a list of any of {', '.join(VARIATIONS)}. "
            f"It cannot be {randomize!r:.80}."
        )
    kinds = tuple(randomize)
    for kind in kinds:
        if not isinstance(kind, str) or kind not in VARIATIONS:
            raise errors.unknown("kind of randomisation", kind, VARIATIONS)
    return kinds
