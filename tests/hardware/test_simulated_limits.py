"""The same limits and the same stop, in front of other backends."""

import asyncio

import numpy as np
import pytest

import capd
from capd.capabilities.robot import so101
from tests.hardware.rig import HOME
from tests.support import eventually

ENV = """
import numpy as np
import capd
from capd.capabilities.robot import *


class Slide(Backend):
    def spec(self):
        joints = Box((1,), "float64", low=0, high=100, names=["slide"])
        return RobotSpec(action=joints, observation={"joints": joints}, control_hz=10)

    def reset(self, seed, options):
        self.joints = [10.0]

    def step(self, action):
        self.joints = action
        return Outcome()

    def observe(self):
        return {"joints": self.joints}


class Turntable(Device):
    name = "turntable"

    def __init__(self, port, start):
        self.angle, self.on = np.array([start]), False

    def open(self):
        return Box((1,), "float64", low=-1, high=1, names=["table"], units="rad")

    def read(self):
        return Reading(joints=self.angle)

    def write(self, goal):
        self.angle = goal

    def powered(self):
        return self.on

    def power_on(self):
        self.on = True

    def power_off(self):
        self.on = False

    def close(self):
        pass


env = capd.Environment("limits", [
    Robot.sim("so101", cameras=[], safety=True, name="arm"),
    Robot.sim("so101", cameras=[], clock="live", name="live"),
    Robot(Slide, safety=Safety(max_step=4, max_speed=1000), name="whole"),
    Robot(Slide, safety=Safety(max_step=4.0, max_speed=1000), name="real"),
    Robot.arm(Turntable, "turntable", start=0.5, name="table"),
])
"""


@pytest.mark.parametrize("name", ["whole", "real"])
async def test_a_step_limit_may_be_a_whole_number(daemon, name):
    async with daemon.session() as s:
        step = await s[name].step([60])
        assert step.info["clamped"] == {"slide": 14}
        assert step.observation["joints"] == step.action == [14]


async def test_a_simulated_arm_keeps_its_speed_and_stays_off_the_table(daemon):
    async with daemon.session() as s:
        step = await s["arm"].play([[0.5, 1.5, 0.5, 1.0, 0, 0]] * 100, history=True)
    goals = np.array([HOME, *(entry.action for entry in step.history)])
    assert np.abs(np.diff(goals, axis=0)).max() == pytest.approx(3 / 50)
    heights = [so101.forward(goal).tip[2] for goal in goals]
    assert 0.005 - 1e-9 <= min(heights) < 0.01
    assert goals[-1, 0] == 0.5
    assert "shoulder_lift" in step.history[-1].info["clamped"]


async def test_a_simulated_robot_stops_and_latches(daemon):
    async with daemon.session() as s:
        robot = s["live"]
        play = asyncio.create_task(robot.play([HOME] * 5000))

        async def playing():
            return (await robot.state()).steps

        await eventually(playing)
        await s.as_agent()["live"].stop("enough")
        assert (await play).truncated
        await robot.reset()
        assert "enough" in (await robot.state()).stopped
        with pytest.raises(capd.WrongState, match="clear_stop"):
            await robot.step(HOME)
        await robot.clear_stop()
        assert (await robot.step(HOME)).steps == 1


async def test_another_make_of_arm_gets_the_whole_layer(daemon):
    async with daemon.session() as s:
        step = await s["table"].step([5])
        assert step.observation.keys() == {"joints"}
        assert step.info["clamped"] == {"table": pytest.approx(0.56)}
