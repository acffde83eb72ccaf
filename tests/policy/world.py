"""A robot that goes where it is told, and a grader that reports all that it was told."""

import json

import capd
from capd.evals.robot import replaying

_SOURCE = """
import json

import numpy as np

import capd
from capd.capabilities.robot import Backend, Box, Outcome, Robot, RobotSpec

NAMES = dict(names=["turn", "slide", "gripper"], units=["rad", "m", "rad"])


class Puppet(Backend):
    def spec(self):
        return RobotSpec(
            name="puppet",
            action=Box((3,), "float64", low=[-99, -99, 0], high=[99, 99, 2], **NAMES),
            observation={
                "joints": Box((3,), "float64", **NAMES),
                "clock": Box((2,), "float64"),
                "image.top": Box((32, 64, 3), "uint8"),
            },
            control_hz=20,
        )

    def reset(self, seed, options):
        self.ends_at, self.told = options.get("ends_at"), []
        self.luck = np.random.default_rng(None if options.get("unseeded") else seed).random()
        self.joints = np.array([np.pi / 2, 0.25, 0.5])

    def step(self, action):
        self.joints = action
        self.told.append(action.tolist())
        done = len(self.told) == self.ends_at
        return Outcome(reward=float(done), terminated=done, success=done)

    def observe(self):
        return {"joints": self.joints, "clock": [len(self.told), self.luck]}

    def render(self, camera):
        frame = np.zeros((32, 64, 3), np.uint8)
        frame[:16, :32, 0] = 255
        frame[16:, 32:, 2] = 10 * len(self.told) % 256
        return frame

    def truth(self):
        return {"told": self.told}


class Unbounded(Puppet):
    def spec(self):
        return RobotSpec(action=Box((3,)), observation={"joints": Box((3,))})


others = [Robot(Puppet, clock="live", name="live"), Robot(Unbounded, name="free")]
env = capd.Environment("puppets", [Robot(Puppet), *others])


@env.task(capabilities=["robot"])
class Move(capd.Task):
    ends_at: int = 5
    unseeded: bool = False
    warm_up: int = 0

    def robot(self, s):
        return s["robot"]

    async def setup(self, s):
        await self.robot(s).reset(options={"ends_at": self.ends_at, "unseeded": self.unseeded})
        for _ in range(self.warm_up):
            await self.robot(s).step([7, 7, 1])
        return "Move."

    async def grade(self, s, answer):
        state = await self.robot(s).state()
        return capd.Grade(state.episode_return, reason=json.dumps(state.truth["told"]))

    async def solve(self, s):
        await self.robot(s).step([1, 2, 50])
        await self.robot(s).play([[k, -k, 1] for k in range(30)])
"""

ONE_ROBOT = _SOURCE.replace(", *others", "")

ENV = f"""{_SOURCE}

@env.task(capabilities=["live"])
class MoveLive(Move):
    def robot(self, s):
        return s["live"]


@env.task(capabilities=["free"])
class MoveFreely(Move):
    def robot(self, s):
        return s["free"]


tasks = [Move()]
"""


def move(task="move", **args):
    return {"task": task, "args": args}


def told(episode):
    """Every action that reached the robot."""
    assert episode.status == "graded", episode.error
    return json.loads(episode.reason)


def plays(run, episode):
    calls = (line for line in run.trace(episode) if line["type"] == "call")
    return [call for call in calls if call["method"].endswith((".Play", ".Step"))]


async def replayed(run, daemon, episode, robot=None, move_arm=False, **options):
    async with (
        replaying(run, daemon, robot=robot, move_arm=move_arm) as replayer,
        replayer.open(episode) as replay,
    ):
        return [moment async for moment in replay.moments(**options)]


async def evaluate(daemon, url, tasks=None, *, agent_args=None, **options):
    return await capd.evals.run(daemon, f"vla:{url}", tasks=tasks, agent_args=agent_args, **options)
