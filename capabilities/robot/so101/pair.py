"""Each of two SO-101s that share a robot, as if it were alone."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from capd.capabilities.robot.client import Observation, RobotClient, Step
from capd.capabilities.robot.so101.kinematics import HIGH, JOINTS, LOW, forward
from capd.capabilities.robot.spaces import Floats, RobotSpec

SIDES = ("left", "right")


class Side:
    """What `Arm` needs of a robot. Positions are in this arm's own base frame."""

    def __init__(self, robot: RobotClient, index: int, targets: dict[int, Floats]) -> None:
        self._robot = robot
        self._index = index
        self._targets = targets  # each arm's last action, so that the idle one goes on squeezing

    async def spec(self) -> RobotSpec:
        return await self._robot.spec()

    async def observe(self, *, cameras: Iterable[str] | None = None) -> Observation:
        return self._own(await self._robot.observe(cameras=cameras))

    async def play(self, actions: Any, *, cameras: Iterable[str] | None = None) -> Step:
        other = 1 - self._index
        if other not in self._targets:
            joints = (await self._robot.observe(cameras=()))["joints"].reshape(2, -1)
            self._targets[other] = np.clip(joints[other], LOW, HIGH)
        both = np.empty((len(actions), 2, len(JOINTS)))
        both[:, self._index], both[:, other] = actions, self._targets[other]
        step = await self._robot.play(both.reshape(len(both), -1), cameras=cameras)
        self._targets[self._index] = np.clip(both[-1, self._index], LOW, HIGH)
        info = dict(step.info)
        if "clamped" in info:
            info["clamped"] = {name.partition("_")[2]: to for name, to in info["clamped"].items()}
        return dataclasses.replace(step, observation=self._own(step.observation), info=info)

    def _own(self, observation: Observation) -> Observation:
        joints = observation["joints"].reshape(2, -1)[self._index]
        return observation | {"joints": joints, "tip": forward(joints).tip}


def sides(robot: RobotClient) -> tuple[Side, Side]:
    """The left and the right arm, for one episode. Move one at a time: the other holds still."""
    targets: dict[int, Floats] = {}
    return Side(robot, 0, targets), Side(robot, 1, targets)
