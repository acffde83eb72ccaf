"""Tasks for the SO-101. The session's seed lays out each scene."""

import math

import capd
from capd.capabilities.robot import so101

FRAME = (
    "Positions are in metres from the arm's base: x forward, y to the left, z up from the table."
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
        state = await s.robot.state()
        reason = state.reason or f"the tip is {state.truth['distance']:.3f} m from the target"
        return capd.Grade(float(state.success), reason=reason)

    async def solve(self, s):
        await so101.Arm(s.robot).move_tip(self.target)
        return "The tip is at the ball."


class PickPlace(capd.Task):
    """Put a cube on a mark, and let go of it."""

    async def setup(self, s):
        await s.robot.reset(options={"scene": "pick_place"}, cameras=[])
        truth = (await s.robot.state()).truth
        self.cube = tuple(truth["cube"][:2].round(3).tolist())
        self.cube_yaw = round(truth["cube_yaw"], 2)
        self.target = tuple(truth["target"][:2].round(3).tolist())
        return (
            f"You control a robot arm. {FRAME} A red cube, 2.5 cm wide, lies on the table with "
            f"its centre at {self.cube}, turned by a yaw of {self.cube_yaw} radians. Put it on "
            f"the green disc of radius 3 cm at {self.target}, and let go of it, so that it rests "
            "there and the arm does not touch it. Grasp it from above: with the gripper open, "
            "lower the tip to z = 0.012 about 1.7 cm from the cube's centre, so that the fingers "
            "face two opposite sides of it."
        )

    async def grade(self, s, answer):
        state = await s.robot.state()
        held = ", and touches the arm" if state.truth["touching_arm"] else ""
        reason = f"the cube is {state.truth['distance']:.3f} m from the target's centre{held}"
        return capd.Grade(float(state.success), reason=state.reason or reason)

    async def solve(self, s):
        arm = so101.Arm(s.robot)
        here, there = (math.atan2(y, x) for x, y in (self.cube, self.target))
        # Square to the cube, and as near as that allows to opening across the line of the arm.
        yaw = here - math.pi / 2 + math.remainder(self.cube_yaw - here, math.pi / 2)

        async def beside(centre, height, gap):
            """The tip is on the fixed finger, so it goes to one side of the cube."""
            x, y = centre[0] - gap * math.cos(yaw), centre[1] - gap * math.sin(yaw)
            await arm.move_tip((x, y, height), yaw=yaw)

        await arm.set_gripper(0.35)
        await beside(self.cube, 0.06, gap=0.017)
        await beside(self.cube, 0.012, gap=0.017)
        await arm.set_gripper(0)
        await beside(self.cube, 0.06, gap=0.017)
        yaw += there - here  # the cube turns with the arm
        await beside(self.target, 0.06, gap=0.0125)
        await beside(self.target, 0.013, gap=0.0125)
        step = await arm.set_gripper(0.35)
        if not step.terminated:  # the fixed finger still touches the cube
            await beside(self.target, 0.013, gap=0.022)
        return "The cube is on the disc."
