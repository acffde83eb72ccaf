"""capd's spaces as Gymnasium's."""

from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from capd.capabilities.robot import spaces
from capd.capabilities.robot.spaces import DEPTH_PREFIX, FRAME_PREFIX, RobotSpec, Space
from capd.core import errors


def converted(space: Space) -> gymnasium.Space[Any]:
    kinds: Any = gymnasium.spaces
    made: gymnasium.Space[Any]
    match space:
        case spaces.Discrete():
            typed = {} if space.dtype == np.int64 else {"dtype": space.dtype}
            made = kinds.Discrete(space.n, start=space.start, **typed)
        case spaces.MultiDiscrete():
            made = kinds.MultiDiscrete(space.nvec, space.dtype, start=space.start)
        case spaces.MultiBinary():
            made = kinds.MultiBinary(space.n)
        case spaces.Box():
            made = kinds.Box(space.low.copy(), space.high.copy(), space.shape, space.dtype)
        case spaces.Text():
            made = kinds.Text(**vars(space))
        case spaces.Dict(members):  # as pairs, or it would sort them
            made = kinds.Dict([(key, converted(member)) for key, member in members.items()])
        case spaces.Tuple(members):
            made = kinds.Tuple(map(converted, members))
        case spaces.OneOf(members):
            made = kinds.OneOf(list(map(converted, members)))
        case spaces.Sequence(member, stack):
            made = kinds.Sequence(converted(member), stack=stack)
        case spaces.Graph(node, edge):
            made = kinds.Graph(converted(node), converted(edge) if edge else None)
    return made


def observed(spec: RobotSpec, cameras: Iterable[str]) -> gymnasium.Space[Any]:
    """The space of an observation that has the frames of only these cameras."""
    unwanted = set(spec.cameras)
    for camera in cameras:
        if camera not in spec.cameras:
            raise errors.unknown("camera", camera, spec.cameras)
        unwanted.discard(camera)
    left_out = {prefix + camera for camera in unwanted for prefix in (FRAME_PREFIX, DEPTH_PREFIX)}
    parts = {name: space for name, space in spec.observation.items() if name not in left_out}
    if spec.bare and len(parts) == 1:
        return converted(*parts.values())
    return converted(spaces.Dict(parts))


def check_render_mode(mode: str | None) -> str | None:
    if mode not in (None, "rgb_array"):
        raise errors.unknown("render mode", mode, ["rgb_array"])
    return mode
