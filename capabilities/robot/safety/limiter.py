"""The same limits, for a robot that has no driver to apply them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot.backend import Backend
from capd.capabilities.robot.safety.guard import Guard
from capd.capabilities.robot.safety.limits import Safety
from capd.capabilities.robot.so101 import kinematics
from capd.capabilities.robot.spaces import Box, RobotSpec
from capd.core import errors


class Limiter:
    """One episode's. It begins with the joints where they are as its goal."""

    def __init__(self, safety: Safety, backend: Backend, spec: RobotSpec) -> None:
        action, joints = spec.action, spec.observation.get("joints")
        if not (
            isinstance(action, Box)
            and isinstance(joints, Box)
            and (action.shape, action.dtype.kind) == (joints.shape[:1], "f")
            and spec.control_hz
        ):
            raise errors.BadEnvironment(
                'safety= is for a robot with a control rate, which observes "joints" and takes a '
                "target for each of them."
            )
        skeleton = kinematics.skeleton if action.names == kinematics.JOINTS else None
        self._guard = Guard(safety, action, spec.control_hz, skeleton)
        self._backend = backend
        self.goal = self._position()

    def __call__(self, action: NDArray[Any]) -> NDArray[Any]:
        self.goal = self._guard.next_goal(action, self.goal, self._position())
        return self.goal.astype(action.dtype)

    def _position(self) -> NDArray[np.float64]:
        return np.array(self._backend.observe()["joints"], float)
