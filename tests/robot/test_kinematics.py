import math

import numpy as np
import pytest

import capd
from capd.capabilities.robot import so101
from tests.robot.so101_poses import POSES


@pytest.mark.parametrize(("joints", "tip"), POSES)
def test_forward_gives_the_published_tip(joints, tip):
    assert math.dist(so101.forward(joints).tip, tip) < 1e-5


def test_inverse_finds_every_point_that_the_arm_can_reach_above_the_table():
    poses = np.random.default_rng(0).uniform(so101.LOW, so101.HIGH, (400, 6))
    above = [joints for joints in poses if so101.forward(joints).tip[2] > 0.17]
    assert len(above) > 150
    for joints in above:
        pose = so101.forward(joints)
        free = so101.inverse(pose.tip, [0, 0, 0, 0, *joints[4:]])
        assert math.dist(so101.forward(free).tip, pose.tip) < 5e-4
        assert ((free >= so101.LOW) & (free <= so101.HIGH)).all()
        np.testing.assert_allclose(
            so101.inverse(pose.tip, joints, pitch=pose.pitch), joints, atol=0.01
        )


@pytest.mark.parametrize("yaw", [-2, -0.5, 0, 1.5, 1.5 + math.tau])
def test_yaw_points_the_gripper_down_and_opens_it_that_way(yaw):
    pose = so101.forward(so101.inverse((0.2, 0.08, 0.02), np.zeros(6), yaw=yaw))
    assert pose.pitch == pytest.approx(math.pi / 2)
    np.testing.assert_allclose(pose.tip, (0.2, 0.08, 0.02), atol=1e-5)
    np.testing.assert_allclose(pose.opening, (math.cos(yaw), math.sin(yaw), 0), atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tip", [(0.6, 0, 0.1), (0.2, 0, -0.01), (-0.4, 0, 0), (1e308, 1e308, 0)])
def test_a_point_out_of_reach_has_no_solution(tip):
    assert so101.inverse(tip, np.zeros(6)) is None


@pytest.mark.parametrize(
    "arguments",
    [{"tip": (0.2, 0)}, {"tip": (0.2, 0, math.nan)}, {"pitch": math.inf}, {"pitch": 0, "yaw": 0}],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(capd.InvalidArgument):
        so101.inverse(**{"tip": (0.2, 0, 0.1), "near": np.zeros(6)} | arguments)
