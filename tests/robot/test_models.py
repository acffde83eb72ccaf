"""A user's own MJCF, depth, randomisation, and what the scenes do not count."""

import asyncio

import numpy as np
import pytest

import capd
from capd.capabilities.robot import so101
from tests.support import write_env

# As MuJoCo Menagerie lays its arms out: an included robot, a tendon gripper and a home pose.
ROBOT = """
<mujoco>
  <worldbody>
    <body name="link" pos="0 0 0.5">
      <joint name="turn" damping="1"/><geom size="0.05"/>
      <site name="attachment_site" pos="0.1 0 0"/>
      <body pos="0 0 0.2"><joint name="a" type="slide" axis="0 1 0"/><geom size="0.02"/></body>
      <body pos="0 0 0.3"><joint name="b" type="slide" axis="0 -1 0"/><geom size="0.02"/></body>
    </body>
  </worldbody>
  <tendon><fixed name="both"><joint joint="a" coef="1"/><joint joint="b" coef="1"/></fixed></tendon>
  <actuator>
    <position name="turn" joint="turn" kp="20" ctrlrange="-2 2" ctrllimited="true"/>
    <motor tendon="both"/>
  </actuator>
  <sensor><jointvel joint="turn"/></sensor>
</mujoco>
"""
SCENE = """
<mujoco>
  <include file="robot.xml"/>
  <option timestep="0.003"/>
  <worldbody>
    <light pos="0 0 3"/><geom type="plane" size="5 5 1"/>
    <body name="door" pos="1 0 1"><joint name="door"/><geom size="0.1"/></body>
    <body name="ball" pos="0.4 0.3 0.099"><freejoint/><geom size="0.1" rgba="1 0 0 1"/></body>
    <camera name="top" pos="0 0 2"/>
    <camera name="lens" pos="0 0 2" resolution="320 240" sensorsize="0.04 0.03" focal="0.03 0.03"
      principal="0.004 0.002"/>
  </worldbody>
  <keyframe><key name="other"/><key name="home" qpos="0.5 0 0 0 0.4 0.3 0.099 1 0 0 0"/></keyframe>
</mujoco>
"""
ENV = """
import capd
from capd.capabilities import Robot
env = capd.Environment("models", [
    Robot.sim("model/scene.xml", depth=True),
    Robot.sim("model/scene.xml", cameras={"overview": (40, 30)}, name="overview"),
    Robot.sim("so101", scene="stack", cameras={"front": (80, 60)}, name="arm"),
])
"""


@pytest.fixture(scope="module")
async def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "model").mkdir()
    (folder / "model" / "robot.xml").write_text(ROBOT)
    (folder / "model" / "scene.xml").write_text(SCENE)
    async with capd.launch(write_env(folder, ENV)) as launched:
        yield launched


async def test_a_model_gives_its_actuators_joints_tip_and_cameras(s):
    spec = await s.robot.spec()
    assert (spec.action.names, spec.action.units) == (("turn", "actuator1"), ("rad", ""))
    assert spec.action.high.tolist() == [2, np.inf]
    joints = spec.observation["joints"]
    assert (joints.names, joints.units) == (("turn", "a", "b"), ("rad", "m", "m"))
    assert (spec.cameras, spec.control_hz) == (("top", "lens"), pytest.approx(1 / 0.021))
    seen = await s.robot.reset()
    assert {n: a.shape for n, a in seen.items()} == {
        n: b.shape for n, b in spec.observation.items()
    }
    assert seen["joints"][0] == 0.5
    seen = (await s.robot.play([[np.pi / 2, 0]] * 100, cameras=[])).observation
    np.testing.assert_allclose(seen["tip"], (0, 0.1, 0.5), atol=0.001)
    assert ("world", "ball") in (await s.robot.state()).truth["contacts"]
    assert (await s["overview"].observe())["image.overview"].any()


async def test_a_task_chooses_the_initial_positions(s):
    await s.robot.reset(options={"qpos": [1, 0, 0, 0, -1, 0, 2, 1, 0, 0, 0]}, cameras=[])
    assert (await s.robot.state()).truth["positions"]["ball"].tolist() == [-1, 0, 2]
    with pytest.raises(capd.InvalidArgument, match="11 finite"):
        await s.robot.reset(options={"qpos": [0]})


@pytest.mark.parametrize("camera", ["top", "lens"])
async def test_depth_intrinsics_and_pose_put_pixels_where_things_are(s, camera):
    matrix = (await s.robot.spec()).intrinsics[camera]
    seen = await s.robot.observe(cameras=[camera])
    red, green, _ = seen[f"image.{camera}"].astype(int).transpose(2, 0, 1)
    v, u = np.nonzero(red > 2 * green + 20)
    points = np.linalg.inv(matrix) @ [u, v, np.ones_like(u)] * seen[f"depth.{camera}"][v, u]
    world = seen[f"pose.{camera}"] @ [*points, np.ones_like(u)]
    radii = np.linalg.norm(world[:3].T - (0.4, 0.3, 0.099), axis=1)
    assert np.median(np.abs(radii - 0.1)) < 0.003


async def test_each_kind_of_randomisation_is_seeded_and_changes_only_its_own(s):
    async def look(seed, randomize):
        frame = (await s["arm"].reset(seed, {"randomize": randomize}))["image.front"]
        return frame.tobytes(), (await s["arm"].state()).truth["cube"].tobytes()

    plain = await look(1, False)
    for kind, expected in {"poses": (0, 0), "colors": (0, 1), "light": (0, 1)}.items():
        varied = await look(1, [kind])
        assert (varied[0] == plain[0], varied[1] == plain[1]) == expected
    assert await look(1, True) == await look(1, True) != await look(2, True)
    assert await look(1, ["friction"]) == await look(1, False) == plain
    with pytest.raises(capd.NotFound, match="Did you mean 'colors'"):
        await look(1, ["colours"])


async def test_friction_varies_with_the_seed(s):
    async def scrape(randomize):
        await s["arm"].reset(1, {"scene": "empty", "randomize": randomize}, cameras=[])
        sweep = np.linspace([0, 0.8, 0, 1, 0, 0], [1, 0.8, 0, 1, 0, 0], 30)
        return (await s["arm"].play(sweep, cameras=[])).observation["tip"].tobytes()

    assert await scrape(["friction"]) == await scrape(["friction"]) != await scrape([])


async def test_a_block_that_has_been_in_the_air_was_not_pushed(s):
    arm = s["arm"]
    home = (await arm.reset(0, {"scene": "push"}, cameras=[]))["joints"]
    x, y, _ = (await arm.state()).truth["target"]
    for height, counts in ((0.01, True), (0.04, False)):
        await arm.reset(0, {"scene": "push", "qpos": [*home, x, y, height, 1, 0, 0, 0]}, cameras=[])
        assert (await arm.play([home] * 60, cameras=[])).terminated == counts


async def test_a_bar_that_the_right_arm_takes_from_the_table_was_not_handed_over(s):
    home = (await s["arm"].reset(0, {"scene": "handover"}, cameras=[]))["joints"]
    qpos = [*home, 0.1, -0.05, 0.01, 1, 0, 0, 1]
    await s["arm"].reset(0, {"scene": "handover", "qpos": qpos}, cameras=[])
    right = so101.Arm(so101.sides(s["arm"])[1])
    for height in (0.06, 0.01):
        await right.move_tip((0.22, 0.015, height), yaw=-np.pi / 2)
    await right.set_gripper(0)
    await right.move_tip((0.22, 0.015, 0.06), yaw=-np.pi / 2)
    state = await s["arm"].state()
    assert (state.truth["holder"], state.success) == ("right", False)


@pytest.mark.full
async def test_many_cold_sessions_all_start(daemon):
    sessions = [await daemon.session() for _ in range(24)]
    frames = await asyncio.gather(*(session["arm"].observe() for session in sessions))
    assert len({seen["image.front"].tobytes() for seen in frames}) == 1
    await asyncio.gather(*(session.close() for session in sessions))


@pytest.mark.parametrize(
    ("model", "arguments", "remedy"),
    [
        ("<mujoco><worldbody><geom sise='1'/></worldbody></mujoco>", "", "cannot load.*sise"),
        (None, "", "no MJCF file"),
        ("<mujoco/>", "cameras=['top']", "no camera 'top'.*overview"),
    ],
)
async def test_a_model_that_cannot_load_stops_the_daemon(tmp_path, model, arguments, remedy):
    if model:
        (tmp_path / "arm.xml").write_text(model)
    source = (
        "import capd; from capd.capabilities import Robot\n"
        f"env = capd.Environment('bad', [Robot.sim('arm.xml', {arguments})])"
    )
    with pytest.raises(capd.Error, match=remedy):
        await capd.launch(write_env(tmp_path, source))
