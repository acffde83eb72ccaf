"""The emulator as a bus, and as a place to rehearse."""

import asyncio
import contextlib
import json
import os
import select
import shutil
import subprocess

import cv2
import numpy as np
import pytest

import capd
import capd.evals
from capd.capabilities.robot import gl, so101
from capd.capabilities.robot.conformance import BackendContract, DeviceContract
from capd.capabilities.robot.emulator.side import is_emulated, line_to
from capd.capabilities.robot.feetech.so101 import So101
from capd.capabilities.robot.simulator import Simulator
from capd.capabilities.robot.so101.scenes import SCENES
from tests.hardware.rig import HOME, TICK, Rig, environment, robot, sway
from tests.policy.peers import lerobot_python
from tests.support import WORKBENCH, run_cli, write_env

FOLLOWER = """
import json, sys, time
from pathlib import Path
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

port, file, goal = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
arm = SO101Follower(SO101FollowerConfig(port=port, id=file.stem, calibration_dir=file.parent))
arm.connect(calibrate=False)
assert arm.is_calibrated
before = arm.get_observation()
arm.send_action(dict(zip(before, goal)))
time.sleep(1.5)
print(json.dumps([list(before.values()), list(arm.get_observation().values())]))
arm.disconnect()
"""


def packet(id, code, *parameters):
    body = bytes([id, len(parameters) + 2, code, *parameters])
    return b"\xff\xff" + body + bytes([~sum(body) & 0xFF])


def test_it_speaks_the_servos_protocol(rig):
    def exchange(request, reply):
        os.write(port, request + packet(6, 1))
        heard, expected = b"", reply + packet(6, 0)
        while len(heard) < len(expected) and select.select([port], [], [], 10)[0]:
            heard += os.read(port, 1000)
        assert heard == expected

    port = os.open(rig.port, os.O_RDWR | os.O_NOCTTY)
    exchange(b"\x01\xff" + packet(1, 2, 3, 2), packet(1, 0, 9, 3))
    exchange(packet(9, 1) + packet(1, 1)[:-1] + b"\x00", b"")
    exchange(packet(1, 3, 3, 0, 0) + packet(1, 2, 3, 2), packet(1, 0) + packet(1, 0, 9, 3))
    exchange(packet(2, 4, 41, 7) + packet(2, 2, 41, 1), packet(2, 0) + packet(2, 0, 0))
    exchange(packet(0xFE, 5) + packet(0xFE, 0x83, 41, 1, 3, 8), b"")
    exchange(packet(0xFE, 0x82, 41, 1, 3, 9, 2), packet(3, 0, 8) + packet(2, 0, 7))
    os.close(port)


def test_it_overwrites_nothing(rig, tmp_path):
    (taken := tmp_path / "taken").write_text("mine")
    for link, file in ((taken, tmp_path / "new.json"), (tmp_path / "port", taken)):
        assert run_cli("robot", "emulate", "--link", link, "--calibration", file).returncode == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("taken", "mine")]


def test_its_side_channel_belongs_to_its_own_pty_alone(rig, servos):
    assert is_emulated(str(rig.port))
    assert not is_emulated(str(servos.port))
    kept = rig.port.rename(rig.port.with_name("kept"))
    rig.port.symlink_to(os.readlink(servos.port))
    try:
        assert not is_emulated(str(rig.port))
    finally:
        kept.replace(rig.port)


def test_jog_turns_one_joint(rig, capsys):
    assert robot("scan", rig.port) == 0
    assert "servo 6 (gripper): STS3215" in capsys.readouterr().out
    before = rig.joints()
    for degrees in (-10, 10):
        run = run_cli("robot", "jog", rig.port, "elbow_flex", degrees, "--calibration", rig.file)
        assert run.returncode == 0
        before[2] += np.radians(degrees)
        assert rig.joints() == pytest.approx(before, abs=0.01)
    assert robot("release", rig.port) == 0


async def test_the_workbench_runs_on_it_with_one_line_changed(rig, tmp_path):
    env = shutil.copytree(WORKBENCH.parent, tmp_path / "workbench") / "env.py"
    line = f'Robot.so101("{rig.port}", calibration="{rig.file}")'
    env.write_text(env.read_text().replace('Robot.sim("so101")', line))
    tasks = tmp_path / "tasks.jsonl"
    tasks.write_text('{"task": "reach"}\n{"task": "pick_place"}\n')
    before = len(rig.steered())
    run = await capd.evals.run(env, "reference", tasks=tasks, out=tmp_path / "run")
    assert [(episode.reward, episode.error) for episode in run.episodes] == [(1, None)] * 2
    assert len(rig.steered()) - before >= sum(episode.steps for episode in run.episodes) > 100
    assert rig.torques() == [0] * 6


@pytest.mark.full
async def test_cameras_give_their_newest_frame_and_a_stale_one_stops_the_arm(rig, tmp_path):
    film = tmp_path / "film.avi"
    writer = cv2.VideoWriter(str(film), cv2.VideoWriter.fourcc(*"MJPG"), 20, (64, 48))
    for _ in range(10):
        writer.write(np.full((48, 64, 3), (0, 0, 255), np.uint8))
    writer.release()
    cameras = 'cameras={"front": (80, 60), "usb": Camera("film.avi", width=32, height=24)}'
    async with capd.launch(write_env(tmp_path, environment(rig, cameras))) as daemon:
        s = await daemon.session()
        seen = await s.robot.reset(options={"scene": "pick_place"})
        assert seen.keys() == (await s.robot.spec()).observation.keys()
        assert seen["image.usb"].shape == (24, 32, 3)
        assert seen["image.usb"][0, 0].tolist() == pytest.approx([255, 0, 0], abs=5)
        assert 0 <= seen["image_age.usb"] < 1
        moved = await s.robot.play([[0.6, *HOME[1:]]] * 15)
        assert (moved.observation["image.front"] != seen["image.front"]).any()

        for camera, fail in (("front", lambda: rig.fault("freeze")), ("usb", film.unlink)):
            play = asyncio.create_task(s.robot.play(sway(60), cameras=[]))
            await rig.moving()
            fail()
            with pytest.raises(capd.Unavailable, match=f"camera '{camera}' is stale"):
                await play
            rig.fault("none")
            await s.robot.clear_stop()
        await s.close()
        async with daemon.session() as s:
            with pytest.raises(capd.Unavailable, match=r"'usb'.*gives no frame"):
                await s.robot.reset()
    assert robot("release", rig.port) == 0


def test_a_fault_shows_in_the_very_next_reading(rig):
    arm = So101(str(rig.port), rig.file)
    arm.open()
    heard = set()
    with contextlib.closing(arm), contextlib.closing(line_to(str(rig.port))) as line:
        for fault in ["overheat", "none", "overload", "none"] * 25:
            line.ask("fault", fault=fault, servo=None, count=1)
            with contextlib.suppress(capd.Unavailable):  # a read has one tick's patience
                assert bool(arm.read().alarms) == (fault != "none")
                heard.add(fault)
    assert heard == {"overheat", "overload", "none"}


class TestTheSo101(DeviceContract):
    @pytest.fixture(autouse=True)
    def _arm(self, rig):
        self.rig = rig

    def make_device(self):
        return So101(str(self.rig.port), self.rig.file)


class TestTheSimulator(BackendContract):
    @pytest.fixture(autouse=True)
    def _context(self):
        with gl.borrowed():  # other tests in this process draw too
            yield

    def make_backend(self):
        return Simulator("so101", SCENES, "pick_place", {"front": (32, 24)}, depth=True)


def test_the_contracts_catch_a_broken_rule(rig):
    class Eager(So101):
        def powered(self):
            return True

    class Unseeded(Simulator):
        def reset(self, seed, options):
            super().reset(np.random.default_rng().integers(1 << 60), {"randomize": True})

    device, backend = DeviceContract(), BackendContract()
    device.make_device = lambda: Eager(str(rig.port), rig.file)
    backend.make_backend = lambda: Unseeded("so101", SCENES, "reach", {})
    with pytest.raises(AssertionError, match="Only power_on"):
        device.test_opening_leaves_the_torque_off()
    with pytest.raises(AssertionError, match="same seed"):
        backend.test_a_seed_repeats_its_episode_whatever_came_before()


@pytest.mark.full
@pytest.mark.timeout(1800)
async def test_lerobot_reads_and_moves_it_and_agrees_with_the_driver(tmp_path):
    def in_radians(values):
        gripper = np.interp(values[5], (0, 100), (so101.LOW[5], so101.HIGH[5]))
        return [*np.radians(values[:5]), gripper]

    python, goal = lerobot_python(), [25, -30, 10, 60, -40, 70]
    with contextlib.closing(Rig(tmp_path)) as rig:
        env = write_env(tmp_path, environment(rig, "cameras=[], release=False"))

        async def driver_sees(chunk):
            async with capd.launch(env) as daemon, daemon.session() as s:
                if chunk:
                    await s.robot.play(chunk)
                return (await s.robot.observe())["joints"]

        ours = await driver_sees([[-0.4, -0.7, 0.5, 1.0, -2.0, 1.0]] * 50)
        command = [python, "-c", FOLLOWER, rig.port, rig.file, json.dumps(goal)]
        variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        output = subprocess.check_output(command, env=variables, timeout=300)
        before, after = map(in_radians, json.loads(output.splitlines()[-1]))
        assert before == pytest.approx(ours, abs=1.001 * TICK)
        assert after == pytest.approx(in_radians(goal), abs=3 * TICK)
        assert after == pytest.approx(await driver_sees(None), abs=1.001 * TICK)
