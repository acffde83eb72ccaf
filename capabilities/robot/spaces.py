"""What a robot takes and gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from capd.capabilities.robot import values
from capd.core.errors import InvalidArgument
from capd.core.limits import require_positive
from capd.protos import robot_pb2

FRAME_PREFIX = "image."

Clock: TypeAlias = Literal["lockstep", "live"]


@dataclass(init=False, eq=False)
class Box:
    """Arrays of one shape and type, within inclusive bounds that broadcast to that shape.

    `names` and `units` have one entry for each element, or none; one unit stands for all.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    low: NDArray[Any]
    high: NDArray[Any]
    names: tuple[str, ...]
    units: tuple[str, ...]

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        names: Sequence[str] = (),
        units: str | Sequence[str] = (),
    ) -> None:
        try:
            self.shape = tuple(shape)
            self.dtype = np.dtype(dtype)
            least, most = _full_range(self.dtype)
            self.low = np.broadcast_to(np.array(least if low is None else low, dtype), shape)
            self.high = np.broadcast_to(np.array(most if high is None else high, dtype), shape)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(
                "A Box takes a shape such as (6,), a numeric dtype, and bounds that fit both: "
                f"{error}."
            ) from None
        size = math.prod(self.shape)
        self.names = tuple(names)
        self.units = (units,) * size if isinstance(units, str) else tuple(units)
        if not (self.low <= self.high).all():
            raise InvalidArgument("A Box's low must be at most its high, and neither is NaN.")
        if {len(self.names), len(self.units)} - {0, size}:
            raise InvalidArgument(f"A Box of {size} elements has {size} names and units, or none.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def _to_wire(self) -> robot_pb2.RobotSpace:
        box = robot_pb2.RobotSpace.Box(
            dtype=self.dtype.str, shape=self.shape, names=self.names, units=self.units
        )
        for wire, bound in ((box.low, self.low), (box.high, self.high)):
            distinct = np.unique(bound)
            values.write_array(wire, distinct.reshape(()) if distinct.size == 1 else bound)
        return robot_pb2.RobotSpace(box=box)

    @classmethod
    def _from_wire(cls, space: robot_pb2.RobotSpace) -> Self:
        box = space.box
        low, high = values.read_array(box.low), values.read_array(box.high)
        return cls(
            tuple(box.shape), box.dtype, low=low, high=high, names=box.names, units=box.units
        )


@dataclass(frozen=True, kw_only=True)
class RobotSpec:
    """A robot's action, the parts of its observation, and its steps a second."""

    action: Box
    observation: Mapping[str, Box]
    control_hz: float | None = None
    name: str = "robot"
    clock: Clock = "lockstep"
    """Whether the world waits for each action, or runs on at `control_hz`."""

    def __post_init__(self) -> None:
        if not isinstance(self.observation, Mapping) or not all(
            isinstance(space, Box) for space in (self.action, *self.observation.values())
        ):
            raise InvalidArgument(
                "A RobotSpec's action is a Box, and its observation maps each name to a Box."
            )
        if self.control_hz is not None:
            require_positive("RobotSpec(control_hz=)", self.control_hz)
        elif self.clock == "live":
            raise InvalidArgument(
                'clock="live" needs a control rate, and this robot has none. Set its control_hz.'
            )

    @property
    def cameras(self) -> tuple[str, ...]:
        """Those whose frames are observed, as `image.<camera>`."""
        frames = (name for name in self.observation if name.startswith(FRAME_PREFIX))
        return tuple(name.removeprefix(FRAME_PREFIX) for name in frames)

    def _to_wire(self) -> robot_pb2.RobotSpec:
        return robot_pb2.RobotSpec(
            name=self.name,
            action=self.action._to_wire(),
            observation=[
                robot_pb2.RobotSpec.Part(name=name, space=space._to_wire())
                for name, space in self.observation.items()
            ],
            control_hz=self.control_hz,
            live=self.clock == "live",
        )

    @classmethod
    def _from_wire(cls, spec: robot_pb2.RobotSpec) -> Self:
        return cls(
            name=spec.name,
            action=Box._from_wire(spec.action),
            observation={part.name: Box._from_wire(part.space) for part in spec.observation},
            control_hz=spec.control_hz if spec.HasField("control_hz") else None,
            clock="live" if spec.live else "lockstep",
        )


def _full_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "f":
        return -math.inf, math.inf
    if dtype.kind == "b":
        return False, True
    return np.iinfo(dtype).min, np.iinfo(dtype).max
