"""The arm harness, and the workbench's tasks for it."""

import asyncio
import io
import math
import re

import numpy as np
import PIL.Image
import pytest

import capd
import capd.harnesses
from capd.capabilities.robot import so101
from capd.harnesses.arm import ArmHarness
from tests.support import WORKBENCH

TASKS = WORKBENCH.with_name("arm_tasks.py")
ENV = """
from capd.capabilities import Robot
env = capd.Environment("arm", [Robot.sim("so101")])
for task in (Reach, PickPlace, Push, Stack, Handover):
    env.task(task)
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(TASKS.read_text() + ENV)


@pytest.fixture
async def kit(s):
    async with capd.harnesses.attach(s.as_agent()) as attached:
        yield attached


async def tip_of(s):
    return (await s.robot.observe(cameras=[]))["tip"]


async def test_look_gives_each_cameras_frame_as_png(s, kit):
    assert [tool.name for tool in kit.tools] == ["look", "move_joints", "move_tip", "gripper"]
    result, observation = await kit.call("look"), await s.robot.observe()
    assert "front, wrist" in result.text
    assert f"{observation['tip'][2]:.3f}" in result.text
    for image, camera in zip(result.images, ("front", "wrist"), strict=True):
        assert (image.format, image.width, image.height) == ("png", 320, 240)
        decoded = np.asarray(PIL.Image.open(io.BytesIO(image.data)))
        np.testing.assert_array_equal(decoded, observation[f"image.{camera}"])


@pytest.mark.parametrize("harness", ["arm", ArmHarness])
async def test_move_tip_arrives_from_the_daemon_and_from_the_client(s, harness):
    async with capd.harnesses.attach(s, harness) as kit:
        for x, y, z in [(0.3, 0.1, 0.05), (0.1, -0.3, 0.3), (0.2, 0, 0.02)]:
            result = await kit.call("move_tip", {"x": x, "y": y, "z": z})
            assert result.text.startswith("Tip:")
            assert math.dist(await tip_of(s), (x, y, z)) < 0.001


async def test_the_tip_travels_smoothly_along_a_line(s):
    robot, chunks = s.robot, []

    class Recorder:
        spec, observe = robot.spec, robot.observe

        async def play(self, actions, **options):
            chunks.append(np.array(actions))
            return await robot.play(actions, **options)

    arm = so101.Arm(Recorder())
    await arm.move_tip((0.2, -0.12, 0.04), yaw=-1.5)
    await arm.move_tip((0.2, 0.12, 0.04), yaw=-1.5)
    tips = np.array([so101.forward(action).tip for action in chunks[1]])
    assert np.abs(tips[:, [0, 2]] - (0.2, 0.04)).max() < 0.001
    assert np.abs(np.diff(chunks[1], axis=0)).max() < 0.05


@pytest.mark.parametrize(
    ("tool", "args", "says"),
    [
        ("move_tip", {"x": 0.9, "y": 0, "z": 0.1}, "cannot reach"),
        ("move_tip", {"x": 0.2, "y": 0, "z": -0.1}, "below the table"),
        ("move_tip", {"x": 0.42, "y": 0, "z": 0.2, "yaw": 0}, "It can with pitch"),
        ("move_tip", {"x": 0.2, "y": 0, "z": 0.05, "yaw": 3.14}, "wrist does not turn"),
        ("move_tip", {"x": math.nan, "y": 0, "z": 0.1}, "finite|JSON"),
        ("move_tip", {"x": 0.2, "y": 0, "z": 0.05, "pitch": 90}, "pitch"),
        ("move_joints", {"elbow": 1}, "elbow"),
        ("move_joints", {}, "shoulder_pan"),
        ("gripper", {"opening": 2}, "opening"),
    ],
)
async def test_a_mistake_is_a_result_and_moves_nothing(s, kit, tool, args, says):
    result = await kit.call(tool, args)
    assert result.is_error
    assert re.search(says, result.text)
    assert (await s.robot.state()).steps == 0


async def test_move_joints_holds_the_rest_and_reports_a_clamp(s, kit):
    before = (await s.robot.observe())["joints"]
    result = await kit.call("move_joints", {"shoulder_pan": 90, "wrist_flex": 0.5})
    assert "Clamped to the limit: shoulder_pan 1.920" in result.text
    before[[0, 3]] = so101.HIGH[0], 0.5
    np.testing.assert_allclose((await s.robot.observe())["joints"], before, atol=0.005)


async def test_a_blocked_motion_says_so(kit):
    result = await kit.call("move_joints", {"shoulder_lift": 1.7, "wrist_flex": 0})
    assert "in the way of shoulder_lift" in result.text


async def test_the_prompt_and_the_tools_are_enough_to_move_the_cube(s):
    prompt = await s.start("pick_place")
    cube, disc = (np.array(p, float) for p in re.findall(r"\((-?[\d.]+), (-?[\d.]+)\)", prompt))
    yaw = float(re.search(r"yaw of (\S+)", prompt)[1]) - 1.57

    async with capd.harnesses.attach(s.as_agent(), "arm") as kit:

        async def beside(centre, z, gap=0.017):
            x, y = (centre - gap * np.array([math.cos(yaw), math.sin(yaw)])).tolist()
            return await kit.call("move_tip", {"x": x, "y": y, "z": z, "yaw": yaw})

        await beside(cube, 0.06)
        await beside(cube, 0.012)
        assert "against something" in (await kit.call("gripper", {"opening": 0})).text
        await beside(cube, 0.06)
        await beside(disc, 0.06)
        await beside(disc, 0.013)
        await kit.call("gripper", {"opening": 0.4})
        assert "the cube rests on the target" in (await beside(disc, 0.06, gap=0.03)).text
    assert (await s.grade()).reward == 1


async def test_each_of_two_arms_has_its_own_tools_and_frame(s):
    await s.start("handover")
    before = await tip_of(s)
    async with capd.harnesses.attach(s.as_agent()) as kit:
        assert len((await kit.call("left_look")).images) == 3
        result = await kit.call("right_move_tip", {"x": 0.2, "y": 0.1, "z": 0.05})
    assert result.text.startswith("Tip: (0.200, 0.100, 0.050)")
    np.testing.assert_allclose(await tip_of(s), [before[0], (0, -0.07, 0.05)], atol=0.002)


@pytest.mark.parametrize(
    ("task", "seeds"),
    [("reach", 10), ("pick_place", 10), ("push", 4), ("stack", 4), ("handover", 4)],
)
async def test_the_reference_scores_one_and_doing_nothing_zero(daemon, task, seeds):
    async def reward(seed, solve):
        async with daemon.session(seed=seed) as s:
            await s.start(task)
            return (await s.grade(await s.solve() if solve else "")).reward

    for seed in range(seeds):
        assert await asyncio.gather(reward(seed, True), reward(seed, False)) == [1, 0]
