import asyncio
import os
import signal
import time

import numpy as np
import pytest

import capd
from tests.hardware.rig import HOME, TORQUE, environment, robot, sway
from tests.support import descendants, eventually, living, write_env

ASIDE = [1.3, *HOME[1:]]


@pytest.fixture
async def daemon(rig, tmp_path):
    async with capd.launch(write_env(tmp_path, environment(rig))) as daemon:
        yield daemon
    assert robot("release", rig.port) == 0


async def test_the_arm_goes_back_to_its_rest_before_the_torque_goes_off(daemon, rig):
    s = await daemon.session()
    rest = (await s.robot.observe())["joints"]
    await s.robot.play([[0.4, -0.5, 0.2, 1.0, -1.2, 0.5]] * 20)
    since = time.monotonic()
    await daemon.close()
    off = min(when for when, _, address, _ in rig.writes(since) if address == TORQUE)
    assert [write[2:] for write in rig.writes(off)] == [(TORQUE, 0)] * 6
    assert np.abs(rig.joints() - rest).max() < 0.01
    assert np.abs(np.diff(rig.steered(since), axis=0)).max() < 0.025


async def test_a_stop_ends_parking_and_the_arm_is_not_dropped(rig, tmp_path, capfd):
    daemon = await capd.launch(write_env(tmp_path, environment(rig)))
    await (await daemon.session()).robot.play([ASIDE] * 30)
    closing = asyncio.create_task(daemon.close())
    await rig.moving()
    assert robot("stop", rig.port) == 0
    stopped = time.monotonic()
    await closing
    assert not len(rig.steered(stopped))
    assert rig.joints()[0] > 0.2
    assert rig.torques() == [1] * 6
    assert "capd robot release" in capfd.readouterr().err
    assert robot("release", rig.port) == 0


async def test_motion_ends_with_a_killed_daemon(daemon, rig):
    play = asyncio.create_task((await daemon.session()).robot.play(sway(60)))
    await rig.moving()
    processes = descendants(daemon.pid)
    os.kill(daemon.pid, signal.SIGKILL)
    await rig.still(within=1)
    assert rig.torques() == [1] * 6
    await eventually(lambda: not living(processes))
    with pytest.raises(capd.Unavailable):
        await play


async def test_an_arm_has_one_driver(daemon, rig, capfd):
    assert robot("jog", rig.port, "gripper", 5, "--calibration", rig.file) == 2
    assert "busy" in capfd.readouterr().err
