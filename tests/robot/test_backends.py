"""The rules that capd keeps around any backend."""

import asyncio
import os
import signal

import numpy as np
import psutil
import pytest

import capd
from capd.capabilities.robot import Box
from tests.support import eventually

ENV = """
import os, pathlib, time
import numpy as np
import capd
from capd.capabilities.robot import Backend, Box, Outcome, Robot, RobotSpec

class Echo(Backend):
    def __init__(self):
        self.resets = 0

    def spec(self):
        action = Box((2,), low=[-1, -np.inf], high=[1, np.inf], names=["grip", "spin"], units="rad")
        observation = {"echo": Box((2,)), "image.eye": Box((2, 2, 3), "uint8")}
        return RobotSpec(action=action, observation=observation, control_hz=10)

    def reset(self, seed, options):
        self.seed, self.options, self.steps, self.renders = seed, options, 0, 0
        self.resets += 1
        self.action = np.zeros(2, "float32")

    def step(self, action):
        if "started" in self.options:
            pathlib.Path(self.options["started"]).touch()
        while "until" in self.options and not os.path.exists(self.options["until"]):
            time.sleep(0.01)
        time.sleep(self.options.get("sleep", 0))
        if "raise" in self.options:
            raise KeyError("gear")
        self.action = action
        self.steps += 1
        done = self.steps == self.options.get("length")
        return Outcome(reward=self.options.get("reward", 1), terminated=done, success=done)

    def observe(self):
        return {"echo": self.action}

    def render(self, camera):
        self.renders += 1
        return np.full((2, 2, 3), self.steps % 256, "uint8")

    def truth(self):
        return {"pid": os.getpid(), **vars(self)}

    def close(self):
        if "closed" in getattr(self, "options", {}):
            pathlib.Path(self.options["closed"]).touch()

class Buttons(Echo):
    def spec(self):
        button = Box((), "int8", low=0, high=3)
        return RobotSpec(action=button, observation={"echo": button})

env = capd.Environment("echo", [
    Robot(Echo),
    Robot(Echo, name="hasty", timeout=2),
    Robot(Buttons, name="buttons"),
    Robot(lambda: "no backend", name="broken"),
])

@env.task(max_steps=5)
class Short(capd.Task):
    async def setup(self, s):
        return "Move."

    async def grade(self, s, answer):
        return (await s.robot.state()).steps

@env.task
class Long(Short):
    pass
"""


@pytest.fixture
async def s(daemon):
    async with daemon.session(seed=7) as session:
        yield session


async def test_the_spec_arrives_whole(s):
    spec = await s.robot.spec()
    assert spec.action == Box(
        (2,), low=[-1, -np.inf], high=[1, np.inf], names=["grip", "spin"], units="rad"
    )
    assert spec.observation == {"echo": Box((2,)), "image.eye": Box((2, 2, 3), "uint8")}
    assert (spec.control_hz, spec.cameras) == (10, ("eye",))
    assert (await s["buttons"].spec()).control_hz is None


async def test_only_the_first_seedless_reset_takes_the_sessions_seed(s):
    await s.robot.observe()
    seeds = [(await s.robot.state()).truth["seed"]]
    for seed in (None, None, 0, np.int64(3)):
        await s.robot.reset(seed)
        seeds.append((await s.robot.state()).truth["seed"])
    assert seeds == [7, 7, None, 0, 3]


async def test_options_and_truth_keep_their_types(s):
    options = {"a": [1, 2.5, None, (True, "x")], "b": {}, "c": [], "d": -(2**63)}
    await s.robot.reset(options=options | {"pose": np.eye(2, dtype="float16")})
    echoed = (await s.robot.state()).truth["options"]
    np.testing.assert_array_equal(echoed.pop("pose"), np.eye(2, dtype="float16"), strict=True)
    assert repr(echoed) == repr(options)


@pytest.mark.parametrize(
    "arguments",
    [{"seed": -1}, {"seed": 1.5}, {"options": "x"}, {"options": {"a": print}}, {"cameras": "eye"}],
)
async def test_a_bad_reset_leaves_the_episode(s, arguments):
    await s.robot.step([0, 0])
    with pytest.raises(capd.InvalidArgument):
        await s.robot.reset(**arguments)
    assert (await s.robot.state()).steps == 1


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ([0], "shape"),
        ([[0, 0]], "shape"),
        (0, "shape"),
        ([0, np.nan], "NaN for spin"),
        ([-np.inf, 0], "-inf for grip"),
        (["0", "0"], "numbers"),
        ([0, None], "numbers"),
        ([0, [0]], "numbers"),
        ([1j, 0], "numbers"),
    ],
)
async def test_a_bad_action_moves_nothing_even_at_a_chunks_end(s, action, cause):
    with pytest.raises(capd.InvalidArgument, match=cause):
        await s.robot.step(action)
    with pytest.raises(capd.InvalidArgument):
        await s.robot.play([[0, 0], [0, 0], action])
    assert (await s.robot.state()).truth["steps"] == 0


async def test_a_chunk_is_neither_empty_nor_endless(s):
    with pytest.raises(capd.InvalidArgument, match="one or more"):
        await s.robot.play(np.zeros((0, 2)))
    with pytest.raises(capd.LimitExceeded, match="10000"):
        await s.robot.play(np.zeros((10_001, 2)))
    assert (await s.robot.play(np.zeros((10_000, 2)))).steps == 10_000


async def test_clamping_is_reported_with_the_value_sent(s):
    assert "clamped" not in (await s.robot.step([1, 1e30])).info
    step = await s.robot.step([5, -1e300])
    assert step.info["clamped"] == {"grip": 1, "spin": np.finfo("float32").min}
    assert step.observation["echo"].tolist() == list(step.info["clamped"].values())
    assert (await s.robot.play([[-5, 0], [0, 0]])).info["clamped"] == {"grip": -1}


async def test_an_integer_action_takes_whole_numbers_only(s):
    assert (await s["buttons"].step(2.0)).observation["echo"] == 2
    assert (await s["buttons"].play([0, 258])).observation["echo"] == 3
    with pytest.raises(capd.InvalidArgument, match="whole"):
        await s["buttons"].step(1.5)


async def test_play_stops_at_the_end_and_renders_only_that_frame(s):
    await s.robot.reset(options={"length": 3}, cameras=[])
    step = await s.robot.play([[0, n] for n in range(10)])
    assert (step.steps, step.reward, step.terminated, step.truncated) == (3, 3, True, False)
    assert step.observation["echo"][1] == 2
    assert (step.observation["image.eye"] == 3).all()
    state = await s.robot.state()
    assert (state.success, state.episode_return, state.truth["renders"]) == (True, 3, 1)


async def test_an_ended_episode_takes_no_action_until_reset(s):
    await s.robot.reset(options={"length": 1})
    await s.robot.step([1, 1])
    for act in (s.robot.step([0, 0]), s.robot.play([[0, 0]])):
        with pytest.raises(capd.WrongState, match="reset"):
            await act
    assert (await s.robot.observe())["echo"].tolist() == [1, 1]
    await s.robot.reset()
    assert not (await s.robot.step([0, 0])).terminated


async def test_a_reward_that_is_not_finite_ends_the_episode(s):
    await s.robot.reset(options={"reward": float("nan")})
    step = await s.robot.step([0, 0])
    assert (step.reward, step.truncated) == (0, True)
    assert "reward nan" in step.info["reason"]


async def test_an_agent_never_reads_the_state_and_cannot_reset_its_task(s):
    robot = s.as_agent().robot
    await robot.reset()
    with pytest.raises(capd.PermissionDenied):
        await robot.state()
    await s.start("short")
    with pytest.raises(capd.PermissionDenied):
        await robot.reset()


async def test_each_action_of_a_chunk_spends_a_step(s):
    await s.start("short")
    robot = s.as_agent().robot
    with pytest.raises(capd.InvalidArgument):
        await robot.play(np.full((4, 2), np.nan))
    await robot.step([0, 0])
    step = await robot.play(np.zeros((9, 2)))
    assert (step.steps, step.truncated) == (4, True)
    assert "max_steps" in step.info["reason"]
    with pytest.raises(capd.OutOfSteps):
        await robot.play(np.zeros((1, 2)))
    assert (await s.grade()).reward == 5


async def test_grading_stops_a_chunk_and_sees_where_it_got_to(s, tmp_path):
    await s.robot.reset(options={"sleep": 0.1, "started": str(tmp_path / "started")})
    await s.start("long")
    playing = asyncio.create_task(s.as_agent().robot.play(np.zeros((1000, 2))))
    await eventually((tmp_path / "started").exists)
    steps = (await s.grade()).reward
    with pytest.raises(capd.Error):
        await playing
    assert 0 < steps < 1000
    assert (await s.robot.state()).steps == steps


async def test_a_blocked_backend_delays_no_other_session(daemon, s, tmp_path):
    started, go = tmp_path / "started", tmp_path / "go"
    await s.robot.reset(options={"started": str(started), "until": str(go)})
    blocked = asyncio.create_task(s.robot.step([0, 0]))
    await eventually(started.exists)
    async with daemon.session() as other:
        await other.robot.step([0, 0])
    assert not blocked.done()
    go.touch()
    await blocked


async def test_a_crash_is_one_sessions_error_until_it_resets(daemon, s):
    async with daemon.session() as other:
        await other.robot.step([0, 0])
        os.kill((await s.robot.state()).truth["pid"], signal.SIGKILL)
        for call in (s.robot.step([0, 0]), s.robot.state()):
            with pytest.raises(capd.Crashed, match=r"simulator.*reset"):
                await call
        assert (await other.robot.state()).steps == 1
    await s.robot.reset()
    assert (await s.robot.step([0, 0])).reward == 1


async def test_a_backend_that_raises_hangs_or_is_none_is_named(s):
    await s.robot.reset(options={"raise": True})
    with pytest.raises(capd.Crashed, match=r"KeyError\('gear'\) in step"):
        await s.robot.step([0, 0])
    with pytest.raises(capd.Crashed, match="no answer in 2 s"):  # noqa: PT012
        await s["hasty"].reset(options={"sleep": 600})
        await s["hasty"].step([0, 0])
    with pytest.raises(capd.Crashed, match=r"must return .*Backend"):
        await s["broken"].observe()


async def test_a_warm_worker_serves_the_next_session_with_a_new_backend(daemon, tmp_path):
    async with daemon.session() as first:
        await first.robot.reset(options={"closed": str(tmp_path / "closed")})
        await first.robot.step([1, 1])
        pid = (await first.robot.state()).truth["pid"]
    assert (tmp_path / "closed").exists()
    async with daemon.session() as second:
        truth = (await second.robot.state()).truth
    assert (truth["pid"], truth["resets"], truth["steps"], truth["options"]) == (pid, 1, 0, {})


async def test_a_session_that_closes_in_mid_step_leaves_no_worker(s, tmp_path):
    await s.robot.reset(options={"sleep": 600, "started": str(tmp_path / "started")})
    pid = (await s.robot.state()).truth["pid"]
    stuck = asyncio.create_task(s.robot.step([0, 0]))
    await eventually((tmp_path / "started").exists)
    await s.close()
    with pytest.raises(capd.Error):
        await stuck
    await eventually(lambda: not psutil.pid_exists(pid))


async def test_idle_workers_are_bounded(daemon):
    sessions = [await daemon.session() for _ in range(18)]
    pids = {(await session.robot.state()).truth["pid"] for session in sessions}
    for session in sessions:
        await session.close()
    assert len(pids) == 18
    await eventually(lambda: sum(map(psutil.pid_exists, pids)) <= 16)


async def test_the_trace_keeps_observations_but_not_frames(s):
    await s.robot.reset()
    await s.robot.step([0, 0])
    reset, step = [event.responses[0] async for event in s.trace() if event.capability == "robot"]
    assert list(reset) == list(step["observation"]) == ["parts"]
    assert step["reward"] == 1
