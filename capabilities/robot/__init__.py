"""A robot: the SO-101, an MJCF model, a Gymnasium environment, or a backend of your own."""

from typing import TYPE_CHECKING

from capd.capabilities.robot.capability import Robot
from capd.capabilities.robot.hardware.settings import Camera
from capd.capabilities.robot.safety.limits import Safety
from capd.core.lazy import lazy_names

if TYPE_CHECKING:
    from capd.capabilities.robot.backend import Backend, Outcome
    from capd.capabilities.robot.hardware.device import Device, Reading
    from capd.capabilities.robot.spaces import Box, RobotSpec
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            **dict.fromkeys(["Backend", "Outcome"], f"{__name__}.backend"),
            **dict.fromkeys(["Device", "Reading"], f"{__name__}.hardware.device"),
            **dict.fromkeys(["Box", "RobotSpec"], f"{__name__}.spaces"),
        },
    )

__all__ = [
    "Backend",
    "Box",
    "Camera",
    "Device",
    "Outcome",
    "Reading",
    "Robot",
    "RobotSpec",
    "Safety",
]
