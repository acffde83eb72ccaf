"""A task that only the cameras can solve: neither the prompt nor the joints say where to go."""

import capd
from capd.capabilities import Robot
from capd.capabilities.robot import so101

env = capd.Environment("touch", [Robot.sim("so101", scene="reach")])


@env.task(max_steps=200)
class TouchBall(capd.Task):
    """Stop the arm's tip within 1.5 cm of a ball that hangs somewhere in the air."""

    async def setup(self, s):
        self.ball = (await s.robot.state()).truth["target"]
        return "Touch the green ball."

    async def grade(self, s, answer):
        state = await s.robot.state()
        reason = state.reason or f"the tip is {state.truth['distance']:.3f} m from the ball"
        return capd.Grade(float(state.success), reason=reason)

    async def solve(self, s):
        await so101.Arm(s.robot).move_tip(self.ball)
