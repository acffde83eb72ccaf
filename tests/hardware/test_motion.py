"""No motion outlives its cause. Each test watches the emulator's bus."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capd
import capd.sync
from capd.capabilities.robot import so101
from tests.daemon.relay import Relay
from tests.hardware.rig import GOAL, HOME, TICK, environment, robot, sway
from tests.support import eventually

LIMITS = """safety=Safety(
    max_speed=2, max_step=0.15, floor=0.03,
    joints={"wrist_roll": (-1.7, -1.0)}, workspace={"x": (0.0, 0.3), "y": (-0.2, 0.2)},
)"""
TASKS = """
@env.task(timeout=60)
class Sway(capd.Task):
    async def setup(self, s):
        return "Sway."

    async def grade(self, s, answer):
        return 1.0

    async def solve(self, s):
        here = (await s.robot.observe())["joints"]
        for side in [-0.3, 0.3] * 500:
            await s.robot.play([[side, *here[1:]]] * 10)


@env.task(setup_timeout=2, timeout=30)
class Brief(Sway):
    async def setup(self, s):
        await s.robot.observe()
        return "Wait."
"""
CLIENT = """
import json, sys
import capd.sync
chunk = json.load(sys.stdin)
with capd.sync.connect(sys.argv[1], token=sys.argv[2]) as daemon, daemon.attach(sys.argv[3]) as s:
    s.solve() if sys.argv[4] == "solve" else s.robot.play(chunk)
"""
FAR = [1.5, *HOME[1:]]


@pytest.fixture(scope="module")
async def daemon(serve, rig):
    return await serve(environment(rig, f"cameras=[], {LIMITS}", TASKS))


@pytest.fixture
async def s(daemon, rig):
    async with daemon.session() as s:
        await s.robot.reset(options={"home": HOME})
        yield s
    rig.fault("none")
    assert robot("clear", rig.port) == 0


async def test_a_physical_arm_has_no_checkpoints_or_forks(daemon, s):
    for attempt in (s.checkpoint, s.fork):
        with pytest.raises(capd.Unsupported, match="physical"):
            await attempt()
    assert len(await daemon.sessions()) == 1


async def swaying(rig, robot, chunks=1):
    plays = [asyncio.create_task(robot.play(sway(60))) for _ in range(chunks)]
    await rig.moving()
    return plays


def driver_pid(rig, capsys):
    capsys.readouterr()
    assert robot("status", rig.port, "--json") == 0
    return json.loads(capsys.readouterr().out)["pid"]


@contextlib.contextmanager
def client(url, daemon, s, work):
    command = [sys.executable, "-c", CLIENT, url, daemon.token, s.id, work]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            process.stdin.write(json.dumps(sway(60).tolist()).encode())
            process.stdin.close()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("way", ["controller", "agent", "command", "daemon", "driver"])
async def test_a_stop_overtakes_every_chunk_and_latches(daemon, rig, s, way, capsys):
    plays = await swaying(rig, s.robot, chunks=2)
    if way == "command":
        assert robot("stop", rig.port) == 0
    elif way in ("daemon", "driver"):
        os.kill(daemon.pid if way == "daemon" else driver_pid(rig, capsys), signal.SIGUSR1)
        await asyncio.wait(plays)
    else:
        await (s if way == "controller" else s.as_agent()).robot.stop("a hand is in the way")
    stopped = time.monotonic()
    first, second = await asyncio.gather(*plays)
    assert (first.truncated, second.truncated, second.steps) == (True, True, 0)
    assert "stopped" in first.info["reason"]
    for call in (s.robot.step(HOME), s.robot.play([HOME]), s.robot.reset()):
        with pytest.raises(capd.WrongState, match="clear_stop"):
            await call
    with pytest.raises(capd.PermissionDenied):
        await s.as_agent().robot.clear_stop()
    assert (await s.robot.state()).stopped
    await s.robot.clear_stop()
    await s.robot.observe()
    assert not len(rig.steered(stopped))
    assert (await s.robot.step(HOME)).steps == 1


async def test_a_stop_that_is_cleared_at_once_resumes_nothing(rig, s):
    plays = await swaying(rig, s.robot, chunks=2)
    assert (robot("stop", rig.port), robot("clear", rig.port)) == (0, 0)
    cleared = time.monotonic()
    assert all(step.truncated for step in await asyncio.gather(*plays))
    assert not len(rig.steered(cleared))


async def test_the_next_session_gets_the_stop_as_an_error_and_no_goal(daemon, rig, s):
    (play,) = await swaying(rig, s.robot)
    await s.robot.stop()
    await play
    await s.close()
    closed = time.monotonic()
    async with daemon.session() as later:
        with pytest.raises(capd.Unavailable, match="capd robot clear"):
            await later.start("sway")
        await later.robot.clear_stop()
        await later.robot.reset()
    assert not len(rig.steered(closed))


@pytest.mark.parametrize("end", ["cancel", "grade", "close"])
async def test_a_chunk_ends_with_its_call(rig, s, end):
    await s.start("sway")
    (play,) = await swaying(rig, s.as_agent().robot)
    if end == "cancel":
        play.cancel()
    else:
        await (s.grade() if end == "grade" else s.close())
    await rig.still(within=1 if end == "cancel" else 0)
    with pytest.raises((capd.Error, asyncio.CancelledError)):
        await play


async def test_a_chunk_ends_with_the_agents_time(rig, s):
    await s.start("sway", timeout=1)
    with pytest.raises(capd.OutOfTime):
        await s.as_agent().robot.play(sway(60))
    await rig.still(within=0.2)


@pytest.mark.parametrize("work", ["play", "solve"])
async def test_motion_ends_with_its_client(daemon, rig, s, work):
    await s.start("sway")
    with client(daemon.url, daemon, s, work) as process:
        await rig.moving()
        process.kill()
        await rig.still(within=1)


@pytest.mark.parametrize("lease", [1, 600])
async def test_motion_ends_when_the_client_falls_silent(daemon, rig, lease):
    s = await daemon.session(lease=lease)
    with client(daemon.url, daemon, s, "play") as process:
        await rig.moving()
        await s.detach()
        process.send_signal(signal.SIGSTOP)
        await rig.still(within=min(lease, 2) + 1.5)
    await s.close()


async def test_a_request_that_is_sent_again_moves_once(daemon, rig, s):
    async with Relay(daemon.url) as relay, capd.connect(relay.url, token=daemon.token) as remote:
        since, attached = time.monotonic(), await remote.attach(s.id)
        play = asyncio.create_task(attached.robot.play(sway(1)))
        await rig.moving()
        relay.cut()
        assert (await play).steps == len(rig.steered(since)) <= 50


@pytest.mark.parametrize("end", ["stop", "cancel"])
async def test_a_reset_can_be_cut_short(rig, s, end):
    await s.robot.reset(options={"home": [-0.9, *HOME[1:]]})
    reset = asyncio.create_task(s.robot.reset(options={"home": [0.9, *HOME[1:]]}))
    await rig.moving()
    reset.cancel() if end == "cancel" else await s.robot.stop()
    with pytest.raises((capd.WrongState, asyncio.CancelledError)):
        await reset
    await rig.still()
    assert rig.joints()[0] < 0.7


async def test_one_far_target_is_one_small_step(rig, s):
    since = time.monotonic()
    step = await s.robot.step(FAR)
    assert step.info["clamped"] == {"shoulder_pan": pytest.approx(2 / 50, abs=2 * TICK)}
    await rig.still(within=0)
    assert len(rig.steered(since)) == 1
    assert (await s.robot.step(FAR)).late > 0


async def test_a_frozen_daemons_chunk_waits_for_it(daemon, rig, s):
    (play,) = await swaying(rig, s.robot)
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        await rig.still(within=1)
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    await s.robot.stop()
    await play


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (["overheat", "--servo", 3], "elbow_flex"),
        (["dead", "--servo", 4], "servo 4"),
        (["unplug"], "unplugged"),
    ],
)
async def test_a_fault_stops_the_arm_and_is_no_grade(rig, s, fault, named):
    await s.start("sway")
    (play,) = await swaying(rig, s.robot)
    rig.fault(*fault)
    with pytest.raises(capd.Unavailable, match=named):
        await play
    failed = time.monotonic()
    with pytest.raises(capd.Unavailable, match=named):
        await s.grade()
    with pytest.raises(capd.Error):
        await s.robot.clear_stop()
    rig.fault("none")
    await s.robot.clear_stop()
    assert not len(rig.steered(failed))
    assert (await s.robot.step(HOME)).steps == 1


async def test_an_overload_stops_the_arm_and_is_graded(rig, s):
    await s.start("sway")
    (play,) = await swaying(rig, s.robot)
    rig.fault("overload", "--servo", 2)
    assert "shoulder_lift reports overload" in (await play).info["reason"]
    assert (await s.grade()).reward == 1


async def test_lost_and_corrupt_replies_do_not_interrupt_a_chunk(rig, s):
    play = asyncio.create_task(s.robot.play(sway(1)))
    await rig.moving()
    rig.fault("lose", "--count", 8)
    rig.fault("corrupt", "--count", 8)
    step = await play
    assert (step.steps, step.truncated) == (50, False)


async def test_sessions_get_the_arm_in_order_and_waiting_costs_no_deadline(daemon, rig, s):
    second, leaver, third = [await daemon.session() for _ in range(3)]
    starts = []
    for waiting in (second, leaver, third):
        starts.append(asyncio.create_task(waiting.start("brief")))
        await eventually(lambda waiting=waiting: has_task(waiting))
    assert (await third.robot.spec()).clock == "live"
    async with daemon.session() as outsider:
        with pytest.raises(capd.WrongState, match="Another session"):
            await outsider.as_agent().robot.stop()
    await leaver.close()
    with pytest.raises(capd.SessionClosed):
        await starts.pop(1)
    await asyncio.sleep(2.2)
    assert not any(start.done() for start in starts)
    await s.close()
    assert await starts[0] == "Wait."
    assert not starts[1].done()
    await second.close()
    assert await starts[1] == "Wait."
    await third.close()


async def has_task(session):
    return (await session.info()).task


async def test_a_killed_driver_leaves_one_step_at_most(rig, s, capsys):
    (play,) = await swaying(rig, s.robot)
    os.kill(driver_pid(rig, capsys), signal.SIGKILL)
    with pytest.raises(capd.Crashed, match="driver"):
        await play
    killed = time.monotonic()
    await s.robot.clear_stop()
    joints = (await s.robot.reset())["joints"]
    assert not len(rig.steered(killed))
    assert np.abs(joints - rig.steered()[-1]).max() < 0.02
    assert (await s.robot.step(HOME)).steps == 1


def test_no_action_puts_a_goal_outside_the_limits(daemon, rig):
    """Last, as it can leave the arm where no straight way leads home."""
    wild = st.floats(-4, 4) | st.floats()
    target = st.tuples(st.lists(wild, min_size=6, max_size=6), st.integers(1, 20))
    with capd.sync.connect(daemon.url, token=daemon.token) as remote, remote.session() as s:
        s.robot.reset(options={"home": HOME})
        since = time.monotonic()

        @settings(max_examples=20, derandomize=True, deadline=None, database=None)
        @given(st.lists(target, min_size=1, max_size=2))
        def send(targets):
            chunk = [action for action, times in targets for _ in range(times)]
            with contextlib.suppress(capd.InvalidArgument):
                s.robot.play(chunk)
            s.robot.clear_stop()  # the arm can run into itself

        send()
        for corner in ([1.9, 1.7, 0, 0, 3, 0], [0, 1.7, 0.3, 1.6, -3, 0]):
            s.robot.play([corner] * 50)
        packets = rig.packets(since)
    goals = rig.steered(since)
    assert len(goals) > 200
    assert np.abs(goals - goals.clip(so101.LOW, so101.HIGH)).max() <= TICK
    assert (np.abs(goals[:, 4] + 1.35) <= 0.35 + TICK).all()
    x, y, z = np.array([so101.forward(goal).tip for goal in goals]).T
    assert np.max([-x, x - 0.3, np.abs(y) - 0.2, 0.03 - z]) < 0.002
    assert x.max() > 0.29 or z.min() < 0.035
    last = {}
    for packet in packets:
        for id, address, goal in packet["writes"]:
            assert address == GOAL
            if packet["instruction"] == 0x83:
                assert abs(goal - last.get(id, goal)) * TICK <= 2 / 50 + 2 * TICK
            last[id] = goal
