"""A robot: the SO-101, an MJCF model, a Gymnasium environment, or a backend of your own."""

from typing import TYPE_CHECKING

from capd.capabilities.robot.capability import Robot
from capd.core.lazy import lazy_names

if TYPE_CHECKING:
    from capd.capabilities.robot.backend import Backend, Outcome
    from capd.capabilities.robot.client import RobotClient, RobotState, Step
    from capd.capabilities.robot.spaces import Box, RobotSpec
else:
    __getattr__ = lazy_names(
        __name__,
        {
            **dict.fromkeys(["Backend", "Outcome"], f"{__name__}.backend"),
            **dict.fromkeys(["RobotClient", "RobotState", "Step"], f"{__name__}.client"),
            **dict.fromkeys(["Box", "RobotSpec"], f"{__name__}.spaces"),
        },
    )

__all__ = ["Backend", "Box", "Outcome", "Robot", "RobotClient", "RobotSpec", "RobotState", "Step"]
