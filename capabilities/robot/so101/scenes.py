"""What stands on the table, and what counts as success."""

import math
from types import MappingProxyType
from typing import Any

import mujoco
import numpy as np

from capd.capabilities.robot.scene import Scene
from capd.capabilities.robot.so101.kinematics import MJCF
from capd.capabilities.robot.so101.pair import SIDES
from capd.capabilities.robot.spaces import Floats

# The gripper hangs over the table, half open, with its camera on the far side.
_HOME = (0.0, -0.9, 0.3, 1.45, -1.52, 0.5)
_REST_SECONDS = 0.2


class Empty(Scene):
    mjcf = MJCF / "empty.xml"

    def arrange(self, rng: np.random.Generator) -> None:
        self.data.qpos[: self.model.nu] = self.data.ctrl[:] = np.resize(_HOME, self.model.nu)
        self._unsettled_at = 0.0

    def place(self, body: str, position: Floats, yaw: float) -> None:
        self.data.joint(body).qpos = [*position, math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)]

    def has_lasted(self, condition: bool) -> bool:
        """Whether what is asked after each step has been true for a while."""
        if not condition:
            self._unsettled_at = self.data.time
        return bool(self.data.time - self._unsettled_at >= _REST_SECONDS)

    def touching(self, geom: str) -> set[str]:
        """The bodies that it touches. The table is "world"."""
        own, pairs = self.model.geom(geom).id, self.data.contact.geom
        others = set(pairs[(pairs == own).any(axis=1)].flat) - {own}
        return {self.model.body(int(self.model.geom_bodyid[other])).name for other in others}

    def is_still(self, body: str) -> bool:
        turning, moving = self.speed(mujoco.mjtObj.mjOBJ_BODY, self.model.body(body).id)
        return turning < 0.2 and moving < 0.005

    def square_yaw(self, body: str) -> float:
        """The heading of a box's side, within an eighth of a turn of +x."""
        axes = self.data.body(body).xmat.reshape(3, 3)
        level = axes[:, np.abs(axes[2]).argmin()]
        return math.remainder(math.atan2(level[1], level[0]), math.pi / 2)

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

    def arrange(self, rng: np.random.Generator) -> None:
        super().arrange(rng)
        cube, target = _two_places(rng, self.model.geom("cube").size[2], 0)
        self.place("cube", cube, rng.uniform(-math.pi / 4, math.pi / 4))
        self.data.mocap_pos[0] = target

    def succeeded(self) -> bool:
        return self.has_lasted(
            self._distance() < self.model.geom("target").size[0]
            and self.touching("cube") == {"world"}
            and self.is_still("cube")
        )

    def truth(self) -> dict[str, Any]:
        return {
            "cube": self.data.body("cube").xpos,
            "cube_yaw": self.square_yaw("cube"),
            "cube_size": float(2 * self.model.geom("cube").size[0]),
            "target": self.data.mocap_pos[0],
            "distance": self._distance(),
            "touching_arm": bool(self.touching("cube") - {"world"}),
        }

    def _distance(self) -> float:
        return math.dist(self.data.body("cube").xpos[:2], self.data.mocap_pos[0, :2])


class Push(PickPlace):
    """A flat block must slide onto the target. Once it has been lifted, nothing counts."""

    mjcf = MJCF / "push.xml"
    goal = "the block rests on the target"
    _LIFTED = 0.025  # metres: higher than tipping takes its centre

    def arrange(self, rng: np.random.Generator) -> None:
        Empty.arrange(self, rng)
        block = _in_front(rng, (0.17, 0.19), height=self.model.geom("cube").size[2])
        heading = math.atan2(block[1], block[0]) + rng.uniform(-0.5, 0.5)
        way = rng.uniform(0.07, 0.09) * np.array([math.cos(heading), math.sin(heading)])
        self.place("cube", block, heading + rng.uniform(-0.2, 0.2))
        self.data.mocap_pos[0, :2] = block[:2] + way
        self._lifted = False

    def succeeded(self) -> bool:
        self._lifted |= bool(self.data.body("cube").xpos[2] > self._LIFTED)
        return super().succeeded() and not self._lifted

    def truth(self) -> dict[str, Any]:
        return super().truth() | {"lifted": self._lifted}


class Stack(Empty):
    """The cube must come to rest on the block, with the arm touching neither."""

    mjcf = MJCF / "stack.xml"
    goal = "the cube rests on the block"

    def arrange(self, rng: np.random.Generator) -> None:
        super().arrange(rng)
        names = ("cube", "block")
        places = _two_places(rng, *(self.model.geom(name).size[2] for name in names))
        for name, position in zip(names, places, strict=True):
            self.place(name, position, rng.uniform(-math.pi / 4, math.pi / 4))

    def succeeded(self) -> bool:
        return self.has_lasted(
            self.touching("cube") == {"block"}
            and self.touching("block") == {"cube", "world"}
            and self.is_still("cube")
        )

    def truth(self) -> dict[str, Any]:
        cube, block = self.data.body("cube").xpos, self.data.body("block").xpos
        return {
            "cube": cube,
            "cube_yaw": self.square_yaw("cube"),
            "block": block,
            "block_yaw": self.square_yaw("block"),
            "distance": math.dist(cube[:2], block[:2]),
            "touching_arm": bool(self.touching("cube") - {"world", "block"}),
        }


class Handover(Empty):
    """The left arm must lift the bar, and the right one take it before it touches the table."""

    mjcf = MJCF / "handover.xml"
    goal = "the right arm holds the bar that the left one gave it"
    tips = tuple(f"{side}_tip" for side in SIDES)
    cameras = MappingProxyType({"wrist": [f"{side}_wrist" for side in SIDES]})

    def arrange(self, rng: np.random.Generator) -> None:
        super().arrange(rng)
        bearing = rng.uniform(-0.5, 0.5) - math.pi / 2
        out = rng.uniform(0.23, 0.26) * np.array([math.cos(bearing), math.sin(bearing), 0])
        position = self.model.body("left").pos + out + (0, 0, self.model.geom("bar").size[2])
        self.place("bar", position, bearing + rng.uniform(-0.25, 0.25))
        self._given = False

    def succeeded(self) -> bool:
        holder = self._holder()
        self._given = (self._given or holder == "left") and "world" not in self.touching("bar")
        return self.has_lasted(self._given and holder == "right")

    def truth(self) -> dict[str, Any]:
        bar = self.data.body("bar")
        return {
            "bar": bar.xpos,
            "bar_yaw": math.atan2(bar.xmat[3], bar.xmat[0]),
            "bases": {side: self.data.body(side).xpos for side in SIDES},
            "holder": self._holder(),
        }

    def _holder(self) -> str | None:
        """The arm whose two fingers, and nothing else, touch the bar."""
        touching = self.touching("bar")
        return next((s for s in SIDES if touching == {f"{s}_gripper", f"{s}_moving_jaw"}), None)


SCENES: dict[str, type[Scene]] = {
    scene.mjcf.stem: scene for scene in (Empty, Reach, PickPlace, Push, Stack, Handover)
}


def _two_places(rng: np.random.Generator, first: float, second: float) -> tuple[Floats, Floats]:
    """At those heights, within the gripper's downward reach, and 10 cm apart or more."""
    here = there = _in_front(rng, (0.17, 0.25), height=first)
    while math.dist(here[:2], there[:2]) < 0.1:
        there = _in_front(rng, (0.17, 0.25), height=second)
    return here, there


def _in_front(rng: np.random.Generator, radii: tuple[float, float], height: float) -> Floats:
    radius, bearing = rng.uniform(*radii), rng.uniform(-0.75, 0.75)
    return np.array([radius * math.cos(bearing), radius * math.sin(bearing), height])
