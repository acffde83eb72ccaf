"""The SO-101 arm. Its kinematics and motions need only NumPy, which loads when they are used."""

from typing import TYPE_CHECKING

from capd.core.lazy import lazy_names

__all__ = ["HIGH", "JOINTS", "LOW", "Arm", "Pose", "forward", "inverse", "sides"]

if TYPE_CHECKING:
    from capd.capabilities.robot.so101.kinematics import HIGH, JOINTS, LOW, Pose, forward, inverse
    from capd.capabilities.robot.so101.motion import Arm
    from capd.capabilities.robot.so101.pair import sides
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        dict.fromkeys(__all__, f"{__name__}.kinematics")
        | {"Arm": f"{__name__}.motion", "sides": f"{__name__}.pair"},
    )
