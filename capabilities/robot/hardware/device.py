"""What the maker of an arm implements."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from capd.capabilities.robot.safety.guard import Skeleton
from capd.capabilities.robot.spaces import Box, Floats


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the joints report, with one number for each. Leave out what the arm cannot sense."""

    joints: Floats
    temperature: Floats | None = None
    """In degrees Celsius."""
    load: Floats | None = None
    """The share of full torque, from -1 to 1."""
    voltage: Floats | None = None
    alarms: Mapping[str, str] = field(default_factory=dict)
    """What a joint itself complains of, by its name: "overload", or any other words."""


class Device(abc.ABC):
    """The line to one physical arm, made as `Device(port, **options)` in the driver's process.

    capd adds the control loop, the safety limits, the queue and the cameras. Raise a `capd.Error`
    that names the cause and the remedy. `read` and `write` must fit in one control period.
    """

    name: ClassVar[str]
    control_hz: ClassVar[float] = 50.0
    grippers: ClassVar[tuple[str, ...]] = ()
    """Joints whose work is to push. A load is no fault in them, and they keep their grip."""
    skeleton: Skeleton | None = None
    """With it the arm observes "tip", and has a floor and a workspace."""

    @abc.abstractmethod
    def open(self) -> Box:
        """Takes the port for itself, checks the arm, and gives the joints' names and limits.

        It moves nothing. It may be called again after `close`.
        """

    @abc.abstractmethod
    def read(self) -> Reading:
        """Asks the arm now. If it does not answer, raises `Unavailable`, and never old values."""

    @abc.abstractmethod
    def write(self, goal: Floats) -> None:
        """Sends joint targets. The next period sends more, so it need not be confirmed."""

    def hold(self, goal: Floats) -> None:
        """Sends the last targets for a while. Confirm them, if the bus can lose a packet."""
        self.write(goal)

    @abc.abstractmethod
    def powered(self) -> bool:
        """Whether any joint has its torque on."""

    @abc.abstractmethod
    def power_on(self) -> None:
        """Turns the torque on. `hold` has just made the present position the goal."""

    @abc.abstractmethod
    def power_off(self) -> None:
        """Turns it off in every joint that it can, and only then raises for the others."""

    @abc.abstractmethod
    def close(self) -> None:
        """Frees the port, and leaves the torque as it is. It may be called at any time."""
