"""What stands on the table, and what counts as success."""

import math
from typing import Any

import mujoco
import numpy as np

from capd.capabilities.robot.simulator import Scene
from capd.capabilities.robot.so101.kinematics import MJCF, Floats

# The gripper hangs over the table, half open, with its camera on the far side.
_HOME = (0.0, -0.9, 0.3, 1.45, -1.52, 0.5)


class Empty(Scene):
    mjcf = MJCF / "empty.xml"

    def arrange(self, rng: np.random.Generator) -> None:
        self.data.qpos[: len(_HOME)] = self.data.ctrl[:] = _HOME

    def speed(self, kind: mujoco.mjtObj, index: int) -> tuple[float, float]:
        """How fast a site or a body turns, and how fast it moves."""
        velocity = np.zeros(6)
        mujoco.mj_objectVelocity(self.model, self.data, kind, index, velocity, 0)
        return math.hypot(*velocity[:3]), math.hypot(*velocity[3:])


class Reach(Empty):
    """The tip must stop at a marker in the air. Sweeping through it does not count."""

    mjcf = MJCF / "reach.xml"
    goal = "the tip is at the target"
    _WITHIN = 0.015
    _STOPPED = 0.03  # metres a second

    def arrange(self, rng: np.random.Generator) -> None:
        super().arrange(rng)
        mujoco.mj_kinematics(self.model, self.data)
        target = tip = self.data.site("tip").xpos
        while math.dist(target, tip) < 0.08:
            target = _in_front(rng, (0.18, 0.34), height=rng.uniform(0.04, 0.24))
        self.data.mocap_pos[0] = target

    def succeeded(self) -> bool:
        tip = self.data.site("tip")
        return (
            math.dist(tip.xpos, self.data.mocap_pos[0]) < self._WITHIN
            and self.speed(mujoco.mjtObj.mjOBJ_SITE, tip.id)[1] < self._STOPPED
        )

    def truth(self) -> dict[str, Any]:
        target = self.data.mocap_pos[0]
        return {"target": target, "distance": math.dist(self.data.site("tip").xpos, target)}


class PickPlace(Empty):
    """The cube must come to rest on the table, with its centre on the target, and be let go."""

    mjcf = MJCF / "pick_place.xml"
    goal = "the cube rests on the target"
    _REST_SECONDS = 0.2

    def arrange(self, rng: np.random.Generator) -> None:
        super().arrange(rng)
        cube = target = _in_front(rng, (0.17, 0.25), height=self.model.geom("cube").size[2])
        while math.dist(cube[:2], target[:2]) < 0.1:
            target = _in_front(rng, (0.17, 0.25), height=0)
        yaw = rng.uniform(-math.pi / 4, math.pi / 4)
        self.data.joint("cube").qpos = [*cube, math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)]
        self.data.mocap_pos[0] = target
        self._unsettled_at = 0.0

    def succeeded(self) -> bool:
        if not (self._distance() < self.model.geom("target").size[0] and self._lies_free()):
            self._unsettled_at = self.data.time
        return bool(self.data.time - self._unsettled_at >= self._REST_SECONDS)

    def truth(self) -> dict[str, Any]:
        cube = self.data.body("cube")
        axes = cube.xmat.reshape(3, 3)
        level = axes[:, np.abs(axes[2]).argmin()]
        heading = math.atan2(level[1], level[0])
        return {
            "cube": cube.xpos,
            "cube_yaw": math.remainder(heading, math.pi / 2),
            "cube_size": float(2 * self.model.geom("cube").size[0]),
            "target": self.data.mocap_pos[0],
            "distance": self._distance(),
            "touching_arm": bool(self._touching() - {self.model.geom("table").id}),
        }

    def _distance(self) -> float:
        return math.dist(self.data.body("cube").xpos[:2], self.data.mocap_pos[0, :2])

    def _touching(self) -> set[int]:
        cube = self.model.geom("cube").id
        pairs = self.data.contact.geom
        return set(pairs[(pairs == cube).any(axis=1)].flat) - {cube}

    def _lies_free(self) -> bool:
        turning, moving = self.speed(mujoco.mjtObj.mjOBJ_BODY, self.model.body("cube").id)
        return (
            self._touching() == {self.model.geom("table").id} and turning < 0.2 and moving < 0.005
        )


SCENES: dict[str, type[Scene]] = {"empty": Empty, "reach": Reach, "pick_place": PickPlace}


def _in_front(rng: np.random.Generator, radii: tuple[float, float], height: float) -> Floats:
    radius, bearing = rng.uniform(*radii), rng.uniform(-0.75, 0.75)
    return np.array([radius * math.cos(bearing), radius * math.sin(bearing), height])
