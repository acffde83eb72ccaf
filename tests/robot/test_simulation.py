"""The simulated SO-101, through a daemon."""

import numpy as np
import pytest

import capd
from capd.capabilities.robot import so101
from tests.robot.so101_poses import POSES

STIFF = """
<mujoco>
  <worldbody>
    <body><joint name="hinge"/><geom size="0.01" pos="0.1 0 0"/><site name="tip"/></body>
  </worldbody>
  <actuator><position name="hinge" joint="hinge" kp="1e9" ctrlrange="-1 1"/></actuator>
  <keyframe><key qpos="0.5"/></keyframe>
</mujoco>
"""

ENV = """
import mujoco  # first, so that its own choice of OpenGL is made
import capd
from capd.capabilities import Robot

env = capd.Environment("sim", [
    Robot.sim("so101", scene="pick_place", cameras={{"front": (160, 120), "wrist": (50, 70)}}),
    Robot.sim({stiff!r}, name="stiff"),
])
"""


@pytest.fixture(scope="module")
async def daemon(serve, tmp_path_factory):
    stiff = tmp_path_factory.mktemp("mjcf") / "stiff.xml"
    stiff.write_text(STIFF)
    return await serve(ENV.format(stiff=str(stiff)))


def bits(observation):
    return {name: array.tobytes() for name, array in observation.items()}


def shows(frame, channel):
    """Whether some pixel is strongly red (0) or green (1)."""
    pixels = frame.astype(int)
    return (pixels[..., channel] > 2 * np.delete(pixels, channel, -1).max(-1) + 20).any()


async def grasp(robot):
    truth = (await robot.state()).truth
    arm, yaw = so101.Arm(robot), truth["cube_yaw"] - np.pi / 2
    beside = truth["cube"] - 0.017 * np.array([np.cos(yaw), np.sin(yaw), 0])
    await arm.move_tip([*beside[:2], 0.06], yaw=yaw)
    await arm.move_tip(beside, yaw=yaw)
    await arm.set_gripper(0)
    await arm.move_tip([*beside[:2], 0.06], yaw=yaw)
    return arm


async def test_observations_match_the_spec(s):
    spec, observation = await s.robot.spec(), await s.robot.observe()
    assert (spec.name, spec.control_hz, spec.action.names) == ("so101", 50, so101.JOINTS)
    assert (spec.action.units[0], spec.observation["tip"].units[0]) == ("rad", "m")
    np.testing.assert_allclose([spec.action.low, spec.action.high], [so101.LOW, so101.HIGH])
    shapes = {"joints": (6,), "tip": (3,), "image.front": (120, 160, 3), "image.wrist": (70, 50, 3)}
    assert {name: array.shape for name, array in observation.items()} == shapes
    for name, space in spec.observation.items():
        assert (observation[name].shape, observation[name].dtype) == (space.shape, space.dtype)
    assert list(await s.robot.observe(cameras=["wrist"])) == ["joints", "tip", "image.wrist"]
    with pytest.raises(capd.NotFound, match="front, wrist"):
        await s.robot.observe(cameras=["top"])


async def test_the_tip_settles_within_a_millimetre_of_each_published_pose(s):
    await s.robot.reset(options={"scene": "empty"})
    for joints, tip in POSES:
        step = await s.robot.play([joints] * 50, cameras=[])
        assert np.linalg.norm(step.observation["tip"] - tip) < 0.001


async def test_a_seed_and_actions_give_the_same_bits_whatever_came_before(daemon, s):
    rng = np.random.default_rng(0)
    await s.robot.reset(seed=11)
    cube = (await s.robot.state()).truth["cube"]
    onto_the_cube = so101.inverse(cube, np.zeros(6), pitch=np.pi / 2)
    actions = onto_the_cube + rng.normal(0, 0.05, (30, 6))

    async def run(robot):
        seen = [bits(await robot.reset(seed=11))]
        for action in actions:
            step = await robot.step(action)
            seen.append((bits(step.observation), step.reward))
        return seen, (await robot.state()).truth["cube"].tolist()

    first = await run(s.robot)
    assert np.linalg.norm(first[1] - cube) > 0.001, "the arm should have hit the cube"
    await s.robot.play(rng.uniform(so101.LOW, so101.HIGH, (50, 6)))
    assert await run(s.robot) == first
    async with daemon.session() as other:
        await other.robot.reset(seed=11)
        assert bits((await other.robot.play(actions)).observation) == first[0][-1][0]


async def test_closing_a_session_spoils_no_other_sessions_frames(daemon):
    a, b = await daemon.session(seed=3), await daemon.session(seed=3)
    await a.robot.observe()
    first = await b.robot.observe()
    await a.robot.reset(options={"scene": "reach"})
    await a.close()
    async with daemon.session(seed=3) as c:
        assert bits(await b.robot.observe()) == bits(await c.robot.observe()) == bits(first)
    await b.close()
    assert min(first["image.front"].mean(), first["image.wrist"].mean()) > 50


async def test_seeds_vary_the_scene_and_the_front_camera_shows_it(s):
    targets = set()
    for seed in range(10):
        frame = (await s.robot.reset(seed))["image.front"]
        assert shows(frame, 0)
        assert shows(frame, 1)
        targets.add((await s.robot.state()).truth["target"].tobytes())
        assert shows((await s.robot.reset(seed, {"scene": "reach"}))["image.front"], 1)
    assert len(targets) == 10


@pytest.mark.parametrize("options", [{"scene": "reech"}, {"scene": ["reach"]}, {"seen": "reach"}])
async def test_an_unknown_option_is_refused_and_the_episode_goes_on(s, options):
    await s.robot.step(np.zeros(6))
    with pytest.raises(capd.NotFound, match="Available"):
        await s.robot.reset(options=options)
    assert (await s.robot.state()).truth["time"] == pytest.approx(0.02)


async def test_no_time_passes_for_an_action_with_nan(s):
    with pytest.raises(capd.InvalidArgument, match="NaN for elbow_flex"):
        await s.robot.step([0, 0, np.nan, 0, 0, 0])
    assert (await s.robot.state()).truth["time"] == 0


async def test_a_blow_up_ends_the_episode_where_it_was_last_sound(s):
    step = await s["stiff"].step([1])
    assert (step.truncated, step.reward) == (True, 0)
    assert "blew up" in step.info["reason"]
    assert step.observation["joints"] == 0.5
    assert "blew up" in (await s["stiff"].state()).reason


async def test_the_cube_is_held_by_friction_and_falls_when_let_go(s):
    arm = await grasp(s.robot)
    height = (await s.robot.state()).truth["cube"][2]
    for pan in (1, -1, 0):
        await arm.move_joints({"shoulder_pan": pan})
    assert (await s.robot.state()).truth["cube"][2] == pytest.approx(height, abs=0.001)
    assert height > 0.05
    await arm.set_gripper(0.5)
    assert (await s.robot.state()).truth["cube"][2] < 0.02


async def test_a_cube_on_the_target_counts_only_once_it_is_released(s):
    arm = await grasp(s.robot)
    x, y, _ = (await s.robot.state()).truth["target"]
    await arm.move_tip((x, y + 0.0125, 0.06), yaw=-np.pi / 2)
    await arm.move_tip((x, y + 0.0125, 0.011), yaw=-np.pi / 2)
    state = await s.robot.state()
    assert state.truth["distance"] < 0.01
    assert not state.success
    step = await arm.set_gripper(0.35)
    if not step.terminated:
        step = await arm.move_tip((x, y + 0.025, 0.011), yaw=-np.pi / 2)
    assert (step.reward, step.terminated, step.info["success"]) == (1, True, True)


async def test_sweeping_through_the_reach_target_does_not_count(s):
    joints = (await s.robot.reset(options={"scene": "reach"}))["joints"]
    goal = so101.inverse((await s.robot.state()).truth["target"], joints)
    await s.robot.play([goal + np.eye(6)[0] * 0.4] * 50)
    distances = []
    for pan in np.linspace(0.4, -0.4, 40):
        assert not (await s.robot.step(goal + np.eye(6)[0] * pan, cameras=[])).terminated
        distances.append((await s.robot.state()).truth["distance"])
    assert min(distances) < 0.005
    assert (await s.robot.play([goal] * 50)).terminated
