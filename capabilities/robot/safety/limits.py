"""What an author sets. It loads without NumPy."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from capd.core import errors
from capd.core.limits import require_positive

Span: TypeAlias = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Safety:
    """Limits for a robot whose actions are joint targets. Only the environment file sets them.

    Angles are in the action's units, which are radians for an SO-101. Times are in seconds.
    """

    max_speed: float = 3.0
    """How fast a joint's goal may change."""
    max_step: float = 0.2
    """How far a goal may be from where its joint is."""
    joints: Mapping[str, Span] = field(default_factory=dict)
    """Narrower ranges than the robot's own, by joint."""
    workspace: Mapping[str, Span] = field(default_factory=dict)
    """The box that the tip stays in, by axis: "x", "y" and "z", in metres."""
    floor: float = 0.005
    """The height that the tip stays above. The elbow and the wrist stay a little higher."""
    watchdog: float = 0.5
    """How long a physical arm goes on without a command, or without its caller."""
    max_temperature: float = 65.0
    """In degrees Celsius."""
    max_load: float = 0.9
    """The share of a joint's full torque that counts as an overload, if it lasts."""
    max_frame_age: float = 1.0
    """A camera whose newest frame is older stops the arm."""

    def __post_init__(self) -> None:
        limits = "max_speed", "max_step", "watchdog", "max_temperature", "max_load", "max_frame_age"
        for name in limits:
            require_positive(f"Safety({name}=)", getattr(self, name))
        if self.max_load > 1:
            raise errors.InvalidArgument(
                f"Safety(max_load=) is a share of full torque, up to 1, not {self.max_load!r}."
            )
        if not is_finite(self.floor):
            raise errors.InvalidArgument(
                f"Safety(floor=) is a height in metres, not {self.floor!r:.80}."
            )
        object.__setattr__(self, "joints", _spans("joints", self.joints, "elbow_flex"))
        object.__setattr__(self, "workspace", _spans("workspace", self.workspace, "x"))
        for axis in self.workspace.keys() - set("xyz"):
            raise errors.unknown("workspace axis", axis, "xyz")
        if "z" in self.workspace and self.workspace["z"][1] <= self.floor:
            raise errors.InvalidArgument("Safety(workspace=) lies wholly below Safety(floor=).")


def chosen(safety: object) -> Safety | None:
    """What a `safety=` argument stands for."""
    if isinstance(safety, Safety):
        return safety
    if isinstance(safety, bool):
        return Safety() if safety else None
    raise errors.InvalidArgument(f"safety is True, False or a Safety(...), not {safety!r:.80}.")


def is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _spans(argument: str, given: object, example: str) -> dict[str, Span]:
    def refuse(value: object) -> errors.Error:
        return errors.InvalidArgument(
            f"Safety({argument}=) maps a name to finite (low, high), with low below high, such as "
            f'{{"{example}": (-0.2, 0.3)}}. It cannot hold {value!r:.80}.'
        )

    if not isinstance(given, Mapping):
        raise refuse(given)
    spans = {}
    for name, span in given.items():
        match span:
            case [low, high] if is_finite(low) and is_finite(high) and low < high:
                spans[name] = (float(low), float(high))
            case _:
                raise refuse({name: span})
    return spans


def stopped_error(reason: str, other_remedy: str = "") -> errors.Error:
    return errors.WrongState(
        f"The robot is stopped: {reason}. It takes no action until the controller calls "
        f"clear_stop(){other_remedy or '.'}"
    )
