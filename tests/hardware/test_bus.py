"""The driver against servos that are not the emulator's."""

import fcntl
import itertools
import json
import math
import os
import subprocess
import sys
import termios
import time

import numpy as np
import pytest

import capd
from capd.capabilities.robot import Robot, Safety
from capd.capabilities.robot.feetech.so101 import So101
from tests.hardware.rig import TICK, environment, robot
from tests.hardware.stand_in import GOAL, JOINTS, POSITION, TORQUE
from tests.support import CAPD, descendants, eventually, living, write_env

ZERO = np.array([0, 0, 0, 0, 0, 0.785398])


def launch(servos, arguments=""):
    return capd.launch(write_env(servos.file.parent, environment(servos, arguments)))


async def test_reads_are_true_through_noise_and_silence_is_an_error(servos):
    replies = itertools.count()
    faults = {
        40: lambda reply: b"",
        200: lambda reply: reply[:5] + bytes([reply[5] ^ 9]) + reply[6:],
        300: lambda reply: b"\x00\xff\x17" + reply,
        400: lambda reply: reply[:7],
    }
    async with launch(servos) as daemon, daemon.session() as s:
        assert (await s.robot.spec()).cameras == ()
        await s.robot.observe()
        servos.spoil = lambda reply: faults.get(next(replies), bytes)(reply)
        for ticks in range(1500, 1600):
            servos.echo = ticks > 1590
            servos.set(3, POSITION, ticks)
            seen = await s.robot.observe()
            assert seen["joints"][2] == pytest.approx((ticks - 2048) * TICK)
        assert next(replies) > 400
        assert (seen["voltage"][0], seen["temperature"][0], seen["load"][0]) == (12, 30, 0)
        assert (await s.robot.state()).truth == {}
        with pytest.raises(capd.Unsupported, match="operator"):
            await s.robot.reset(options={"scene": "reach"})

        servos.spoil = lambda reply: b""
        for call in (s.robot.observe, s.robot.observe, lambda: s.robot.step(ZERO)):
            with pytest.raises(capd.Unavailable, match=r"servo 1 \(shoulder_pan\).*servo 6"):
                await call()


async def test_a_stall_of_the_machine_between_two_failed_reads_is_no_silence(servos):
    replies_of_servo_4 = []

    def spoil(reply):
        if reply[2] != 4:
            return reply
        replies_of_servo_4.append(reply)
        if len(replies_of_servo_4) == 3:  # a read asks twice, so this is the second read
            for process in living(workers):
                process.suspend()
            time.sleep(1.2)
            for process in living(workers):
                process.resume()
        return reply if len(replies_of_servo_4) > 4 else b""

    async with launch(servos) as daemon, daemon.session() as s:
        await s.robot.observe()
        workers, servos.spoil = descendants(daemon.pid), spoil
        await eventually(lambda: len(replies_of_servo_4) > 6)
        assert (await s.robot.step(ZERO)).steps == 1


async def test_torque_comes_on_only_once_the_old_goal_is_gone(servos):
    servos.set(1, POSITION, 1000)
    servos.set(1, GOAL, 3000)
    async with launch(servos) as daemon:
        assert servos.writes == []
        async with daemon.session() as s:
            await s.robot.reset()
            assert servos.torques() == [1] * 6
            ours = [write[2:] for write in servos.writes if write[1] == 1]
            assert ours == [(GOAL, 1000), (TORQUE, 1)]
    assert servos.get(1, POSITION) == 1000
    assert servos.torques() == [0] * 6
    assert {address for _, _, address, _ in servos.writes} == {GOAL, TORQUE, 48}


async def test_bad_targets_write_nothing_and_clamped_ones_are_reported(servos):
    step = math.radians(4)
    async with launch(servos, f"safety=Safety(max_step={step}, max_speed=1000)") as daemon:
        s = await daemon.session()
        servos.set(1, POSITION, 2048 + round(math.radians(10) / TICK))
        start = (await s.robot.observe())["joints"]
        servos.writes.clear()
        for bad in (math.nan, math.inf):
            with pytest.raises(capd.InvalidArgument, match="elbow_flex"):
                await s.robot.step([0, 0, bad, 0, 0, 0])
        assert servos.writes == []

        sent = await s.robot.step([math.radians(60), *start[1:]])
        assert sent.info["clamped"] == {"shoulder_pan": pytest.approx(start[0] + step)}
        assert (servos.get(1, GOAL) - 2048) * TICK == pytest.approx(math.radians(14), abs=TICK)

        limit = (948 - 2048) * TICK
        sent = await s.robot.play([[0, 0, limit - math.radians(40), 0, 0, start[5]]] * 30)
        assert sent.info["clamped"]["elbow_flex"] == sent.action[2] == pytest.approx(limit)
        assert min(value for _, id, _, value in servos.writes if id == 3) == 948


async def test_a_joint_that_is_blocked_stops_pushing_but_a_grip_is_kept(servos):
    async with launch(servos) as daemon, daemon.session() as s:
        start = (await s.robot.observe())["joints"]
        servos.jammed = {1, 6}
        servos.set(6, 60, 1000)
        await s.robot.play([[1, *start[1:5], 0]] * 10)
        assert max(value for _, id, _, value in servos.writes if id == 1) == 2048 + round(
            0.2 / TICK
        )
        await eventually(lambda: servos.get(1, GOAL) == 2048)
        await s.robot.observe()
        assert servos.get(6, GOAL) < 1900

        servos.set(1, 60, 950 | 1024)
        step = await s.robot.play([start + 0.1] * 1000)
        assert "shoulder_pan is overloaded, at 95%" in step.info["reason"]
        assert servos.get(1, GOAL) == servos.get(6, GOAL) == 2048


@pytest.mark.full
def test_stop_with_no_port_finds_the_arms(servos):
    """In a network of its own, where this test's driver is the only one."""
    script = """
import subprocess, sys, capd.sync
with capd.sync.launch(sys.argv[1], listen=sys.argv[2]) as daemon, daemon.session() as s:
    subprocess.run([sys.executable, "-m", "capd", "robot", "stop"], check=True)
    print(s.robot.state().stopped)
"""
    env = write_env(servos.file.parent, environment(servos))
    command = ["unshare", "-rn", sys.executable, "-c", script, env, f"unix:{env.parent}/socket"]
    said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert f"Stopped {servos.port}" in said
    assert "someone ran capd robot stop" in said


async def test_one_failing_servo_keeps_no_other_from_being_released(servos, capfd):
    async with launch(servos) as daemon, daemon.session() as s:
        await s.robot.play([ZERO - 0.3] * 10)
        servos.overloaded_writes.add(2)
        servos.jammed.add(2)
    assert servos.torques() == [0, 1, 0, 0, 0, 0]
    assert "servo 2 (shoulder_lift) answered with overload" in capfd.readouterr().err
    servos.overloaded_writes.clear()
    assert robot("release", servos.port) == 0
    assert servos.torques() == [0] * 6


async def test_a_failing_servo_is_found_though_parking_runs_out_of_time(servos, capfd):
    async with launch(servos, "safety=Safety(max_speed=0.1)") as daemon, daemon.session() as s:
        start = (await s.robot.observe())["joints"]
        servos.set(1, POSITION, 2900)
        servos.set(2, POSITION, 1800)
        servos.jammed.add(2)
        await s.robot.observe()
        await s.robot.step(start)
        servos.overloaded_writes.add(2)
    assert servos.torques() == [0, 1, 0, 0, 0, 0]
    assert "servo 2 (shoulder_lift) answered with overload" in capfd.readouterr().err


@pytest.mark.parametrize("way", ["step", "reset"])
async def test_a_joint_that_has_fallen_does_not_leap_back_to_its_goal(servos, way):
    async with launch(servos) as daemon, daemon.session() as s:
        start = (await s.robot.observe())["joints"]
        servos.set(1, POSITION, 1500)
        await s.robot.observe()
        servos.writes.clear()
        await (s.robot.step(start) if way == "step" else s.robot.reset(options={"home": start}))
        goals = [1500, *(value for _, id, _, value in servos.writes if id == 1)]
    speed = 3 if way == "step" else 1
    assert np.diff(goals).max() == pytest.approx(speed / 50 / TICK, abs=1.5)


async def test_a_limp_arm_stays_limp_until_its_stop_is_cleared(servos):
    async with launch(servos) as daemon, daemon.session() as s:
        assert robot("stop", servos.port) == 0
        start = (await s.robot.observe())["joints"]
        with pytest.raises(capd.Unavailable, match="stopped"):
            await s.robot.reset()
        assert servos.writes == []
        await s.robot.clear_stop()
        assert (await s.robot.step(start)).steps == 1
        assert servos.torques() == [1] * 6


async def test_the_daemon_names_a_wrong_calibration_before_it_listens(servos):
    servos.calibration["gripper"].update(range_min=2050, range_max=2050)
    servos.save()
    with pytest.raises(capd.InvalidArgument, match="gripper has no travel"):
        await launch(servos)
    assert servos.writes == []


async def test_a_real_arm_has_none_of_the_emulators_cameras(servos):
    with pytest.raises(capd.InvalidArgument, match="/dev/video0"):
        await launch(servos, 'cameras=["front"]')


def edit(joint, **values):
    def change(servos):
        servos.calibration[joint].update(values)
        servos.save()

    return change


def lock(servos):
    servos.other = servos.port.open("rb", buffering=0)
    fcntl.flock(servos.other, fcntl.LOCK_EX)


def replace_port(servos):
    servos.port.unlink()
    servos.port.write_text("notes")


@pytest.mark.parametrize(
    ("wreck", "words"),
    [
        (lambda servos: servos.port.unlink(), ["does not exist", "capd robot scan", "--device"]),
        (replace_port, ["not a serial port", "capd robot scan"]),
        (lock, ["busy", "one driver"]),
        (lambda servos: fcntl.ioctl(servos._theirs, termios.TIOCEXCL), ["busy"]),
        (lambda servos: servos.memory.pop(4), ["from servo 4 (wrist_flex). Check the cables"]),
        (lambda servos: servos.memory.clear(), ["servo 1", "power supply"]),
        (lambda servos: servos.set(2, 3, 1284), ["servo 2 (shoulder_lift) is model 1284"]),
        (lambda servos: servos.set(5, 33, 1), ["servo 5", "mode 1"]),
        (lambda servos: servos.file.unlink(), ["does not exist", "capd robot calibrate"]),
        (lambda servos: servos.file.write_text("{"), ["not JSON"]),
        (lambda servos: servos.file.write_text("{}"), ["lacks shoulder_pan"]),
        (edit("elbow_flex", homing_offset=7), ["another arm", "elbow_flex", "calibrate"]),
        (edit("elbow_flex", range_max=3000), ["another arm"]),
        (edit("elbow_flex", range_min=3500), ["elbow_flex has no travel"]),
        (edit("elbow_flex", range_max=math.nan), ["range_max of elbow_flex"]),
        (edit("elbow_flex", id=2), ["both have the id 2"]),
    ],
)
def test_what_is_wrong_is_named_and_nothing_is_written(servos, capsys, wreck, words):
    wreck(servos)
    assert robot("jog", servos.port, "gripper", 5, "--calibration", servos.file) == 2
    said = capsys.readouterr().err
    assert [word for word in words if word not in said] == [], said
    assert servos.writes == []


def test_a_missing_permission_is_named(servos):
    os.chmod(servos.port, 0)
    ordinary = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    command = [*ordinary, *CAPD, "robot", "scan", servos.port]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert "no permission" in said
    assert "usermod -aG" in said


def test_a_calibration_is_read_however_it_was_saved(servos, capsys):
    floats = {n: {k: float(v) for k, v in j.items()} for n, j in servos.calibration.items()}
    servos.file.write_text(json.dumps(dict(reversed(floats.items()))), encoding="utf-16")
    servos.set(6, POSITION, 3148)
    assert robot("status", servos.port, "--calibration", servos.file, "--json") == 0
    joints = json.loads(capsys.readouterr().out)["parts"]["joints"]
    assert joints == pytest.approx([0, 0, 0, 0, 0, 1.745329])


def test_drive_mode_turns_only_the_gripper_around(servos):
    for joint in servos.calibration.values():
        joint["drive_mode"] = 1
        servos.set(joint["id"], POSITION, 3148)
    servos.save()
    device = So101(str(servos.port), servos.file)
    device.open()
    assert device.read().joints == pytest.approx([1100 * TICK] * 5 + [-0.174533])
    device.close()


async def calibrate(servos, sweeps, file):
    for id in servos.memory:
        servos.set(id, 31, 0)
        servos.set(id, POSITION, sweeps[id][0])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*CAPD, "robot", "calibrate", servos.port, "--calibration", file]
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        assert "middle" in process.stdout.readline()
        process.stdin.write("\n")
        assert "both of its ends" in process.stdout.readline()
        for at in (1, 2, 3):
            for id in servos.memory:
                servos.set(id, POSITION, sweeps[id][at])
            heard = []
            servos.spoil = lambda reply, heard=heard: heard.append(time.monotonic()) or reply
            await eventually(lambda heard=heard: len(heard) >= 12)
        return process.communicate("\n", timeout=30)[1]


async def test_calibration_follows_an_encoder_over_its_wrap(servos, tmp_path):
    sweeps = dict.fromkeys(range(1, 7), (2000, 1000, 2000, 3000)) | {3: (3900, 4095, 0, 300)}
    file = tmp_path / "new.json"
    assert await calibrate(servos, sweeps, file) == ""
    saved = json.loads(file.read_text())
    assert list(saved) == list(JOINTS)
    assert saved["elbow_flex"]["range_max"] - saved["elbow_flex"]["range_min"] == 496
    assert (saved["wrist_roll"]["range_min"], saved["wrist_roll"]["range_max"]) == (0, 4095)
    locks = [value for _, id, address, value in servos.writes if (id, address) == (3, 55)]
    assert locks == [0, 1]
    assert robot("status", servos.port, "--calibration", file) == 0
    assert robot("calibrate", servos.port, "--calibration", file) == 2


async def test_a_calibration_that_fails_changes_nothing(servos, tmp_path):
    sweeps = dict.fromkeys(range(1, 7), (2000, 1000, 2000, 3000)) | {6: (2050,) * 4}
    before = set(tmp_path.iterdir())
    assert "gripper was not moved" in await calibrate(servos, sweeps, tmp_path / "new.json")
    assert servos.writes == []
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "write",
    [
        lambda: Safety(max_step=-4),
        lambda: Safety(max_step=math.nan),
        lambda: Safety(max_speed=math.inf),
        lambda: Safety(max_load=90),
        lambda: Safety(floor=None),
        lambda: Safety(joints={"gripper": (1, 0)}),
        lambda: Safety(workspace={"w": (0, 1)}),
        lambda: Safety(workspace={"z": (-1, 0)}),
        lambda: Robot.so101("port"),
        lambda: Robot.so101(None, calibration="a.json"),
        lambda: Robot.so101("port", calibration="a.json", safety=False),
        lambda: Robot.so101("port", calibration="a.json", park=[math.nan] * 6),
        lambda: Robot.so101("port", calibration="a.json", cameras={"front": 1.5}),
    ],
)
def test_wrong_settings_are_refused_when_the_file_loads(write):
    with pytest.raises(capd.Error):
        write()
