"""What a robot takes and gives. The kinds of space are Gymnasium's."""

import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from capd.capabilities.robot import values
from capd.core.errors import InvalidArgument, Unsupported
from capd.core.limits import require_positive
from capd.protos import robot_pb2 as pb

__all__ = [
    "Box",
    "Dict",
    "Discrete",
    "Graph",
    "MultiBinary",
    "MultiDiscrete",
    "OneOf",
    "Sequence",
    "Space",
    "Text",
    "Tuple",
]

FRAME_PREFIX = "image."
DEPTH_PREFIX = "depth."
BARE_PART = "observation"

Floats: TypeAlias = NDArray[np.float64]
Clock: TypeAlias = Literal["lockstep", "live"]


class Space:
    """Any of the kinds below."""


@dataclass(init=False, eq=False)
class Box(Space):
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
        shape: typing.Sequence[int],
        dtype: DTypeLike = "float32",
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        names: typing.Sequence[str] = (),
        units: str | typing.Sequence[str] = (),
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
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )


class Choices(Box):
    """Whole numbers that stand for choices. One out of bounds is refused, not clamped."""


class Discrete(Choices):
    """One of `n` numbers, from `start` up."""

    def __init__(self, n: int, start: int = 0, dtype: DTypeLike = "int64") -> None:
        super().__init__((), dtype, low=start, high=int(start) + int(n) - 1)
        self.n, self.start = int(n), int(start)


class MultiDiscrete(Choices):
    """An array in which each element is one of its `nvec` numbers, from its `start` up."""

    def __init__(self, nvec: ArrayLike, start: ArrayLike = 0, dtype: DTypeLike = "int64") -> None:
        self.nvec = np.array(nvec, dtype)
        first = np.array(start, dtype)
        super().__init__(self.nvec.shape, dtype, low=first, high=first + (self.nvec - 1))
        self.start = self.low


class MultiBinary(Choices):
    """An array of zeros and ones. `n` is its length or its shape."""

    def __init__(self, n: int | typing.Sequence[int]) -> None:
        self.n = n if isinstance(n, int) else tuple(n)
        super().__init__((n,) if isinstance(n, int) else n, "int8", low=0, high=1)


@dataclass(frozen=True)
class Text(Space):
    max_length: int
    min_length: int
    charset: str


@dataclass(frozen=True)
class Dict(Space):
    spaces: Mapping[str, Space]


@dataclass(frozen=True)
class Tuple(Space):
    spaces: tuple[Space, ...]


@dataclass(frozen=True)
class OneOf(Space):
    """A pair: the index of one of `spaces`, and a value of it."""

    spaces: tuple[Space, ...]


@dataclass(frozen=True)
class Sequence(Space):
    """Any number of values of `space`: a tuple or, with `stack`, along a new first axis."""

    space: Space
    stack: bool = False


@dataclass(frozen=True)
class Graph(Space):
    """Three arrays: the nodes, the edges, and each edge's two nodes. The last two may be None."""

    node_space: Space
    edge_space: Space | None


@dataclass(frozen=True, kw_only=True)
class RobotSpec:
    """A robot's action, the parts of its observation, and its steps a second."""

    action: Space
    observation: Mapping[str, Space]
    control_hz: float | None = None
    name: str = "robot"
    clock: Clock = "lockstep"
    """Whether the world waits for each action, or runs on at `control_hz`."""
    intrinsics: Mapping[str, NDArray[np.float64]] = field(default_factory=dict, compare=False)
    """The 3 x 3 matrix of each camera that has one, in pixels and with OpenCV's axes."""
    bare: bool = False
    """The part "observation" stands for a Gymnasium space that is no dict."""

    def __post_init__(self) -> None:
        if not isinstance(self.observation, Mapping) or not all(
            isinstance(space, Space) for space in (self.action, *self.observation.values())
        ):
            raise InvalidArgument(
                "A RobotSpec's action is a space, such as a Box, and its observation maps each "
                "name to one."
            )
        if self.control_hz is not None:
            require_positive("control_hz", self.control_hz)
        elif self.clock == "live":
            raise InvalidArgument(
                'clock="live" needs a control rate, and this robot has none. Set its control_hz.'
            )

    @property
    def cameras(self) -> tuple[str, ...]:
        """Those whose frames are observed, as `image.<camera>`."""
        frames = (name for name in self.observation if name.startswith(FRAME_PREFIX))
        return tuple(name.removeprefix(FRAME_PREFIX) for name in frames)

    def _to_wire(self) -> pb.RobotSpec:
        spec = pb.RobotSpec(
            name=self.name,
            action=_write(self.action),
            observation=_write_parts(self.observation),
            control_hz=self.control_hz,
            live=self.clock == "live",
            bare=self.bare,
        )
        for camera, matrix in self.intrinsics.items():
            values.write_array(spec.intrinsics[camera], np.asarray(matrix, float))
        return spec

    @classmethod
    def _from_wire(cls, spec: pb.RobotSpec) -> Self:
        return cls(
            name=spec.name,
            action=_read(spec.action),
            observation={part.name: _read(part.space) for part in spec.observation},
            control_hz=spec.control_hz if spec.HasField("control_hz") else None,
            clock="live" if spec.live else "lockstep",
            intrinsics={name: values.read_array(spec.intrinsics[name]) for name in spec.intrinsics},
            bare=spec.bare,
        )


def _write(space: Space) -> pb.RobotSpace:
    kinds = pb.RobotSpace
    match space:
        case Discrete():
            return kinds(discrete=_write_box(space))
        case MultiDiscrete():
            return kinds(multi_discrete=_write_box(space))
        case MultiBinary(n=n):
            return kinds(multi_binary=kinds.MultiBinary(shape=space.shape, flat=isinstance(n, int)))
        case Box():
            return kinds(box=_write_box(space))
        case Text():
            return kinds(text=kinds.Text(**vars(space)))
        case Dict(members):
            return kinds(dict=kinds.Named(parts=_write_parts(members)))
        case Tuple(members):
            return kinds(tuple=kinds.Several(spaces=map(_write, members)))
        case OneOf(members):
            return kinds(one_of=kinds.Several(spaces=map(_write, members)))
        case Sequence(member, stack):
            return kinds(sequence=kinds.Sequence(space=_write(member), stack=stack))
        case Graph(node, edge):
            return kinds(graph=kinds.Graph(node=_write(node), edge=_write(edge) if edge else None))
    raise Unsupported(f"A spec cannot hold the space {space!r:.80}. Use one of capd's kinds.")


def _write_parts(parts: Mapping[str, Space]) -> list[pb.RobotSpec.Part]:
    return [pb.RobotSpec.Part(name=name, space=_write(space)) for name, space in parts.items()]


def _write_box(space: Box) -> pb.RobotSpace.Box:
    box = pb.RobotSpace.Box(
        dtype=space.dtype.str, shape=space.shape, names=space.names, units=space.units
    )
    for wire, bound in ((box.low, space.low), (box.high, space.high)):
        uniform = bound.size and (not any(bound.strides) or (bound == bound.flat[0]).all())
        values.write_array(wire, bound.flat[0] if uniform else bound)
    return box


def _read(wire: pb.RobotSpace) -> Space:
    kind = wire.WhichOneof("kind")
    inner: Any = getattr(wire, kind) if kind else None
    match kind:
        case "box":
            return _read_box(inner)
        case "discrete":
            box = _read_box(inner)
            return Discrete(box.high.item() - box.low.item() + 1, box.low.item(), box.dtype)
        case "multi_discrete":
            box = _read_box(inner)
            return MultiDiscrete(box.high - box.low + 1, box.low, box.dtype)
        case "multi_binary":
            return MultiBinary(inner.shape[0] if inner.flat else tuple(inner.shape))
        case "text":
            return Text(inner.max_length, inner.min_length, inner.charset)
        case "dict":
            return Dict({part.name: _read(part.space) for part in inner.parts})
        case "tuple":
            return Tuple(tuple(map(_read, inner.spaces)))
        case "one_of":
            return OneOf(tuple(map(_read, inner.spaces)))
        case "sequence":
            return Sequence(_read(inner.space), inner.stack)
        case "graph":
            edge = _read(inner.edge) if inner.HasField("edge") else None
            return Graph(_read(inner.node), edge)
    raise Unsupported("The robot has a kind of space that this client lacks. Upgrade capd here.")


def _read_box(box: pb.RobotSpace.Box) -> Box:
    low, high = values.read_array(box.low), values.read_array(box.high)
    return Box(tuple(box.shape), box.dtype, low=low, high=high, names=box.names, units=box.units)


def _full_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "f":
        return -math.inf, math.inf
    if dtype.kind == "b":
        return False, True
    return np.iinfo(dtype).min, np.iinfo(dtype).max
