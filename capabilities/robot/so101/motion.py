"""Smooth motions of an SO-101, each played as one chunk."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from capd.capabilities.robot.client import RobotClient, Step
from capd.capabilities.robot.so101 import kinematics
from capd.capabilities.robot.so101.kinematics import GRIPPER, HIGH, JOINTS, LOW, ROLL
from capd.capabilities.robot.so101.pair import Side
from capd.capabilities.robot.spaces import Floats
from capd.core import errors

_JOINT_SPEED = 1.5  # radians a second, on average over a motion
_LEAST_SECONDS = 0.3
_SETTLE_SECONDS = 0.3
_LINE_POINTS = 50
_LINE_JUMP = 0.25  # radians between two of those points, above which the line is given up
_UNMOVED = 0.01  # radians


class Arm:
    """Moves an SO-101 from rest to rest, with an agent's rights. It does not plan around obstacles.

    Each motion returns the last `Step`, without frames. Keep one `Arm` while it holds something:
    it remembers to go on squeezing.
    """

    def __init__(self, robot: RobotClient | Side) -> None:
        self._robot = robot
        self._control_hz: float | None = None
        self._grip: tuple[float, float] | None = None  # the gripper's target, and where it stopped

    async def move_joints(self, angles: Mapping[str, float]) -> Step:
        """Turns the named joints, and holds the rest. An angle past a limit is clamped."""
        start = await self._targets()
        wanted = start.copy()
        for joint, angle in angles.items():
            if joint not in JOINTS:
                raise errors.unknown("joint", joint, JOINTS)
            wanted[JOINTS.index(joint)] = kinematics.finite(angle, (), joint)
        # The robot gets the angles as they were asked for, so that it reports what it clamps.
        return await self._follow(np.stack([start, np.clip(wanted, LOW, HIGH)]), wanted)

    async def move_tip(
        self, tip: ArrayLike, *, pitch: float | None = None, yaw: float | None = None
    ) -> Step:
        """Takes the tip to a point: along a straight line if the arm can follow one.

        `pitch` and `yaw` are as for `inverse`. Out of reach, it raises `InvalidArgument`.
        """
        start = await self._targets()
        goal = kinematics.inverse(tip, start, pitch=pitch, yaw=yaw)
        if goal is None:
            raise errors.InvalidArgument(_why_unreachable(tip, start, pitch, yaw))
        return await self._follow(_path(start, goal), goal)

    async def set_gripper(self, opening: float) -> Step:
        """From 0, which squeezes what is between the fingers, to 1, wide open."""
        if not 0 <= kinematics.finite(opening, (), "opening") <= 1:
            raise errors.InvalidArgument(f"opening is from 0 (closed) to 1 (open), not {opening}.")
        angle = np.interp(opening, (0, 1), (LOW[GRIPPER], HIGH[GRIPPER]))
        return await self.move_joints({"gripper": float(angle)})

    async def _targets(self) -> Floats:
        """The action that holds the arm as it is."""
        joints = (await self._robot.observe(cameras=()))["joints"]
        targets: Floats = np.clip(joints, LOW, HIGH)
        if self._grip and abs(joints[GRIPPER] - self._grip[1]) < _UNMOVED:
            targets[GRIPPER] = self._grip[0]
        return targets

    async def _follow(self, path: Floats, goal: Floats) -> Step:
        self._control_hz = rate = self._control_hz or (await self._robot.spec()).control_hz
        if rate is None:
            raise errors.Unsupported("An SO-101's spec gives its control rate, and this has none.")
        travel = np.abs(np.diff(path, axis=0)).max(axis=1)
        travelled = np.concatenate([[0], np.cumsum(travel)])
        seconds = max(travelled[-1] / _JOINT_SPEED, _LEAST_SECONDS)
        time = np.linspace(0, 1, math.ceil(seconds * rate) + 1)[1:]
        eased = travelled[-1] * time**2 * (3 - 2 * time)
        moving = np.stack([np.interp(eased, travelled, joint) for joint in path.T], axis=1)
        settling = np.tile(goal, (math.ceil(_SETTLE_SECONDS * rate), 1))
        step = await self._robot.play([*np.clip(moving, LOW, HIGH), *settling], cameras=())
        self._grip = (path[-1, GRIPPER], step.observation["joints"][GRIPPER])
        return step


def _path(start: Floats, goal: Floats) -> Floats:
    """Joint angles along the tip's straight line, or only its ends if the arm cannot follow it."""
    here, there = kinematics.forward(start), kinematics.forward(goal)
    ways = kinematics.solutions(
        np.linspace(here.tip, there.tip, _LINE_POINTS),
        np.linspace(here.pitch, there.pitch, _LINE_POINTS),
        np.linspace(start[ROLL], goal[ROLL], _LINE_POINTS),
        start[GRIPPER],
    )
    for way in ways:
        path = np.vstack([start, way[1:-1], goal])
        if np.abs(np.diff(path, axis=0)).max() < _LINE_JUMP:  # never true of a path with NaN
            return path
    return np.stack([start, goal])


def _why_unreachable(tip: ArrayLike, start: Floats, pitch: float | None, yaw: float | None) -> str:
    x, y, z = np.asarray(tip, dtype=float)
    if yaw is not None and kinematics.inverse(tip, start, pitch=kinematics.DOWN) is not None:
        why = " at that yaw, as the wrist does not turn so far. Try a quarter or a half turn less"
    elif (yaw, pitch) != (None, None) and (free := kinematics.inverse(tip, start)) is not None:
        possible = kinematics.forward(free).pitch
        why = f" with the gripper pointing that way. It can with pitch {possible:.2f} and no yaw"
    elif z < 0:
        why = ", which is below the table at z = 0"
    else:
        why = ". It reaches about 0.45 m from its base, ahead and to the sides"
    return f"The arm cannot reach ({x:.4g}, {y:.4g}, {z:.4g}){why}. Nothing moved."
