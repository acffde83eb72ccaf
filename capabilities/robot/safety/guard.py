"""Turns a wanted joint target into the goal that may be sent."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot import actions
from capd.capabilities.robot.safety.limits import Safety
from capd.capabilities.robot.spaces import Box, Floats
from capd.core import errors

Skeleton: TypeAlias = Callable[[Floats], Floats]
"""From joint positions to points in metres: the tip, then the joints that could hit the floor."""

_JOINT_CLEARANCE = 0.015  # metres: about half a link's thickness
_SHARES = (1.0, 0.5, 0.25, 0.125)
_ROUNDING = 1e-12


class Guard:
    """Each joint's new goal lies between its last one and what was asked for.

    So a limit only ever holds a joint back. A robot that stands outside a limit may come back in,
    and go no further out.
    """

    def __init__(
        self, safety: Safety, joints: Box, control_hz: float, skeleton: Skeleton | None
    ) -> None:
        if safety.workspace and skeleton is None:
            raise errors.InvalidArgument(
                "Safety(workspace=) needs the robot's kinematics, and this robot gives none. "
                "Bound it with Safety(joints=)."
            )
        self.space = _narrowed(joints, safety)
        self._low, self._high = self.space.low.astype(float), self.space.high.astype(float)
        self._stride = safety.max_speed / control_hz
        self._max_step = safety.max_step
        self._floor = safety.floor
        self._box = np.array([safety.workspace.get(a, (-math.inf, math.inf)) for a in "xyz"]).T
        self._skeleton = skeleton
        self._allowance: Floats | float = 0.0

    def reaching(self, pose: Floats) -> Self:
        """A guard whose limits give way just enough to hold `pose`."""
        wider = copy.copy(self)
        wider._low, wider._high = np.minimum(self._low, pose), np.maximum(self._high, pose)
        wider._allowance = np.maximum(self._trespass(pose), self._allowance)
        return wider

    def next_goal(self, wanted: NDArray[Any], goal: Floats, position: Floats) -> Floats:
        actions.checked(self.space, wanted)
        wanted = np.clip(wanted.astype(float), self._low, self._high)
        step = np.clip(wanted, position - self._max_step, position + self._max_step)
        step = np.clip(step, goal - self._stride, goal + self._stride)
        step = np.clip(step, np.minimum(goal, wanted), np.maximum(goal, wanted))
        return self._inside_workspace(goal, step)

    def _inside_workspace(self, goal: Floats, step: Floats) -> Floats:
        trespass = self._trespass(step)
        if (trespass <= self._allowance).all():
            return step
        allowed = np.maximum(self._trespass(goal), self._allowance) + _ROUNDING
        if (trespass <= allowed).all():
            return step
        # Joint by joint, so that the arm slides along a wall and does not stick to it.
        for joint in np.flatnonzero(step != goal):
            for share in _SHARES:
                trial = goal.copy()
                trial[joint] = (1 - share) * goal[joint] + share * step[joint]
                if (self._trespass(trial) <= allowed).all():
                    goal = trial
                    break
        return goal

    def _trespass(self, joints: Floats) -> Floats:
        """How far the arm is past each wall. Negative is inside."""
        if self._skeleton is None:
            return np.zeros(1)
        points = self._skeleton(joints)
        tip, (low, high) = points[0], self._box
        below = self._floor - points[:, 2]
        below[1:] += _JOINT_CLEARANCE
        return np.concatenate([low - tip, tip - high, below])


def _narrowed(joints: Box, safety: Safety) -> Box:
    low, high = joints.low.copy(), joints.high.copy()
    for name, (least, most) in safety.joints.items():
        if name not in joints.names:
            raise errors.unknown("joint", name, joints.names)
        at = joints.names.index(name)
        if least >= high[at] or most <= low[at]:
            raise errors.InvalidArgument(
                f"Safety(joints=) keeps {name} from {least:g} to {most:g}, but it only goes from "
                f"{low[at]:.3g} to {high[at]:.3g}. Are these the robot's units?"
            )
        low[at], high[at] = max(low[at], least), min(high[at], most)
    return Box(
        joints.shape, joints.dtype, low=low, high=high, names=joints.names, units=joints.units
    )
