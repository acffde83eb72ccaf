"""The environment of the stored samples. Their records hold its hash, so it does not change."""

import capd
from capd.capabilities import Shell
from capd.capabilities.robot import Backend, Box, Outcome, Robot, RobotSpec


class Slider(Backend):
    def spec(self):
        return RobotSpec(
            action=Box((1,), low=-0.5, high=0.5, names=["push"], units="m"),
            observation={"position": Box((1,), names=["along"], units="m")},
            control_hz=10,
        )

    def reset(self, seed, options):
        self.position = 0.0

    def step(self, action):
        self.position += action.item()
        return Outcome(reward=self.position, success=self.position >= 1)

    def observe(self):
        return {"position": [self.position]}


env = capd.Environment("sample", [Shell(), Robot(Slider)])


@env.task(capabilities=["shell"])
class CountLines(capd.Task):
    n: int = 3

    async def setup(self, s):
        await s.files.write("notes.txt", "x\n" * self.n)
        return "How many lines has notes.txt?"

    async def grade(self, s, answer):
        right = capd.Part("right", answer.strip() == str(self.n), reason=f"It has {self.n}.")
        return capd.Grade(parts=[right], reason="Counted.")

    async def solve(self, s):
        return (await s.shell.run("wc -l < notes.txt")).stdout


@env.task(capabilities=["robot"])
class Slide(capd.Task):
    async def setup(self, s):
        await s.robot.reset()
        return "Slide to 1 m."

    async def grade(self, s, answer):
        return (await s.robot.state()).success

    async def solve(self, s):
        await s.robot.play([[0.5], [0.5]])


@env.reward
def says_hello(answer):
    return "hello" in answer
