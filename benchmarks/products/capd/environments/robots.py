"""Two robots that echo each action, with and without cameras, and the simulated arm."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import capd
from benchmarks.workloads.robot import ACTION_SIZE, STATE, frames
from capd.capabilities.robot import Backend, Box, Outcome, Robot, RobotSpec


class Echo(Backend):
    def __init__(self, pictures: Mapping[str, NDArray[np.uint8]]) -> None:
        self._pictures = pictures

    def spec(self) -> RobotSpec:
        state = Box((ACTION_SIZE,), "float32")
        cameras = {name: Box(frame.shape, "uint8") for name, frame in self._pictures.items()}
        return RobotSpec(action=state, observation={STATE: state, **cameras})

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        self._state = np.zeros(ACTION_SIZE, np.float32)

    def step(self, action: NDArray[Any]) -> Outcome:
        self._state = action
        return Outcome()

    def observe(self) -> dict[str, NDArray[Any]]:
        return {STATE: self._state}

    def render(self, camera: str) -> NDArray[np.uint8]:
        return self._pictures[f"image.{camera}"]


env = capd.Environment(
    "bench",
    [
        Robot(lambda: Echo({}), name="echo"),
        Robot(lambda: Echo(frames()), name="echo_with_frames"),
        Robot.sim("so101", scene="empty", cameras=[], name="arm"),
        Robot.sim("so101", scene="pick_place", name="arm_with_cameras"),
    ],
)


@env.task
class Move(capd.Task):
    async def setup(self, s: capd.Session) -> str:
        return "Move."

    async def grade(self, s: capd.Session, answer: str) -> float:
        return 0.0
