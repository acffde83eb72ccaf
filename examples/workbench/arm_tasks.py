"""Tasks for the SO-101. The session's seed lays out each scene."""

import contextlib
import math

import capd
from capd.capabilities.robot import so101

FRAME = (
    "Positions are in metres from the arm's base: x forward, y to the left, z up from the table."
)
GRASP = (
    "Grasp it from above: with the gripper open, lower the tip to z = 0.012 about 1.7 cm from the "
    "cube's centre, so that the fingers face two opposite sides of it."
)


class Reach(capd.Task):
    """Bring the arm's tip to a marker in the air."""

    async def setup(self, s):
        await s.robot.reset(options={"scene": "reach"}, cameras=[])
        self.target = (await s.robot.state()).truth["target"].round(3).tolist()
        x, y, z = self.target
        return (
            f"You control a robot arm. {FRAME} Bring its tip to the green ball at "
            f"({x}, {y}, {z}), and stop there. It must be within 1.5 cm."
        )

    async def grade(self, s, answer):
        return await verdict(s, "the tip is {distance:.3f} m from the target")

    async def solve(self, s):
        await so101.Arm(s.robot).move_tip(self.target)
        return "The tip is at the ball."


class PickPlace(capd.Task):
    """Put a cube on a mark, and let go of it."""

    async def setup(self, s):
        await s.robot.reset(options={"scene": "pick_place"}, cameras=[])
        truth = (await s.robot.state()).truth
        self.cube = place(truth["cube"])
        self.cube_yaw = round(truth["cube_yaw"], 2)
        self.target = place(truth["target"])
        return (
            f"You control a robot arm. {FRAME} A red cube, 2.5 cm wide, lies on the table with "
            f"its centre at {self.cube}, turned by a yaw of {self.cube_yaw} radians. Put it on "
            f"the green disc of radius 3 cm at {self.target}, and let go of it, so that it rests "
            f"there and the arm does not touch it. {GRASP}"
        )

    async def grade(self, s, answer):
        return await verdict(s, "the cube is {distance:.3f} m from the target's centre")

    async def solve(self, s):
        await carry(s, self.cube, self.cube_yaw, self.target, height=0.013)
        return "The cube is on the disc."


class Stack(capd.Task):
    """Put a cube on a block, and let go of it."""

    async def setup(self, s):
        await s.robot.reset(options={"scene": "stack"}, cameras=[])
        truth = (await s.robot.state()).truth
        self.cube, self.block = (place(truth[name]) for name in ("cube", "block"))
        self.cube_yaw = round(truth["cube_yaw"], 2)
        return (
            f"You control a robot arm. {FRAME} A red cube, 2.5 cm wide, lies on the table with "
            f"its centre at {self.cube}, turned by a yaw of {self.cube_yaw} radians. Put it on "
            f"top of the blue block, 3 cm wide and high, at {self.block}, and let go of it, so "
            f"that it rests there and the arm touches neither. {GRASP}"
        )

    async def grade(self, s, answer):
        return await verdict(s, "the cube is {distance:.3f} m from above the block's centre")

    async def solve(self, s):
        await carry(s, self.cube, self.cube_yaw, self.block, height=0.043)
        return "The cube is on the block."


class Push(capd.Task):
    """Slide a block onto a mark, without lifting it."""

    async def setup(self, s):
        await s.robot.reset(options={"scene": "push"}, cameras=[])
        truth = (await s.robot.state()).truth
        self.block, self.target = place(truth["cube"]), place(truth["target"])
        return (
            f"You control a robot arm. {FRAME} A blue block, 4 cm wide and 2 cm high, lies on the "
            f"table with its centre at {self.block}. Push it onto the green disc of radius 3 cm at "
            f"{self.target}, and move away, so that the arm does not touch it. Do not lift it."
        )

    async def grade(self, s, answer):
        return await verdict(s, "the block is {distance:.3f} m from the target, lifted: {lifted}")

    async def solve(self, s):
        arm = so101.Arm(s.robot)
        heading = math.atan2(self.target[1] - self.block[1], self.target[0] - self.block[0])

        async def behind(centre, height, gap):
            x, y = centre[0] - gap * math.cos(heading), centre[1] - gap * math.sin(heading)
            await arm.move_tip((x, y, height), yaw=heading - math.pi / 2)

        await arm.set_gripper(0.08)  # two fingertips, a little apart, keep the block from turning
        await behind(self.block, 0.05, gap=0.04)
        await behind(self.block, 0.012, gap=0.04)
        await behind(self.target, 0.012, gap=0.027)
        with contextlib.suppress(capd.WrongState):  # it has slid free already
            await behind(self.target, 0.02, gap=0.05)
        return "The block is on the disc."


class Handover(capd.Task):
    """Pass a bar from one arm to the other, in the air."""

    async def setup(self, s):
        await s.robot.reset(options={"scene": "handover"}, cameras=[])
        truth = (await s.robot.state()).truth
        x, y, _ = truth["bar"] - truth["bases"]["left"]
        self.bar, self.yaw = place([-y, x]), round(truth["bar_yaw"] + math.pi / 2, 2)
        return (
            "You control two robot arms, left and right, which face each other with their bases "
            "0.54 m apart. Each arm's positions are in metres from its own base: x forward, y to "
            "its left, z up from the table. So one arm's (x, y) is the other's (0.54 - x, -y). A "
            f"red bar, 14 cm long and 2 cm thick, lies at the left arm's {self.bar}, along a yaw "
            f"of {self.yaw} radians. Lift it by one end with the left arm, grasp the other end "
            "with the right arm, and let go with the left, without the bar touching the table."
        )

    async def grade(self, s, answer):
        return await verdict(s, "the arm that alone holds the bar: {holder}")

    async def solve(self, s):
        left, right = map(so101.Arm, so101.sides(s.robot))
        end = self.bar[0] - 0.05 * math.cos(self.yaw), self.bar[1] - 0.05 * math.sin(self.yaw)
        across, middle = -math.pi / 2, (0.22, 0)  # where each arm has its end of the bar
        await left.set_gripper(0.3)
        await beside(left, end, 0.06, self.yaw + across, gap=0.015)
        await beside(left, end, 0.01, self.yaw + across, gap=0.015)
        await left.set_gripper(0)
        await beside(left, end, 0.04, self.yaw + across, gap=0.015)
        await beside(left, middle, 0.04, across, gap=0.01)
        await right.set_gripper(0.3)
        await beside(right, middle, 0.075, across, gap=0.014)
        await beside(right, middle, 0.038, across, gap=0.014)
        await beside(right, middle, 0.038, across, gap=0.01)
        await right.set_gripper(0)
        if not (await left.set_gripper(0.3)).terminated:  # the fixed finger still touches the bar
            await beside(left, middle, 0.04, across, gap=0.022)
        return "The right arm has the bar."


def place(position):
    return tuple(round(float(metres), 3) for metres in position[:2])


async def verdict(s, shortfall):
    """`shortfall` is filled in from the scene's truth."""
    state = await s.robot.state()
    held = ", and touches the arm" if state.truth.get("touching_arm") else ""
    reason = state.reason or shortfall.format(**state.truth) + held
    return capd.Grade(float(state.success), reason=reason)


async def beside(arm, centre, height, yaw, gap):
    """The tip is on the fixed finger, so it goes to one side of what it grasps."""
    x, y = centre[0] - gap * math.cos(yaw), centre[1] - gap * math.sin(yaw)
    await arm.move_tip((x, y, height), yaw=yaw)


async def carry(s, cube, cube_yaw, target, height):
    arm = so101.Arm(s.robot)
    here, there = (math.atan2(y, x) for x, y in (cube, target))
    # Square to the cube, and as near as that allows to opening across the line of the arm.
    yaw = here - math.pi / 2 + math.remainder(cube_yaw - here, math.pi / 2)
    await arm.set_gripper(0.35)
    await beside(arm, cube, 0.06, yaw, gap=0.017)
    await beside(arm, cube, 0.012, yaw, gap=0.017)
    await arm.set_gripper(0)
    await beside(arm, cube, 0.06, yaw, gap=0.017)
    yaw += there - here  # the cube turns with the arm
    await beside(arm, target, 0.06, yaw, gap=0.0125)
    await beside(arm, target, height, yaw, gap=0.0125)
    if not (await arm.set_gripper(0.35)).terminated:  # the fixed finger still touches the cube
        await beside(arm, target, height, yaw, gap=0.022)
