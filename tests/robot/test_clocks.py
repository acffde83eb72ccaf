"""Chunks, their history, and the live clock."""

import asyncio

import numpy as np
import pytest

import capd

ENV = """
import numpy as np
import capd
from capd.capabilities.robot import Backend, Box, Outcome, Robot, RobotSpec

class Tape(Backend):
    rate = 100

    def spec(self):
        observation = {"steps": Box((), "int64"), "image.eye": Box((512, 512, 3), "uint8")}
        action = Box((), low=0, high=1000)
        return RobotSpec(action=action, observation=observation, control_hz=self.rate)

    def reset(self, seed, options):
        self.tape, self.rendered, self.options = [], [], options

    def step(self, action):
        self.tape.append(action.item())
        if len(self.tape) == self.options.get("break"):
            raise KeyError("gear")
        return Outcome(reward=1, terminated=len(self.tape) == self.options.get("length"))

    def observe(self):
        return {"steps": len(self.tape)}

    def render(self, camera):
        self.rendered.append(len(self.tape))
        return np.full((512, 512, 3), len(self.tape) % 256, "uint8")

    def truth(self):
        return {"tape": self.tape, "rendered": self.rendered}

class Timeless(Tape):
    rate = None

env = capd.Environment("tape", [
    Robot(Tape),
    Robot(Tape, clock="live", name="live"),
    Robot(Timeless, clock="live", name="timeless"),
    Robot.sim("so101", scene="pick_place", cameras=[], clock="live", name="live_arm"),
    Robot.sim("so101", scene="pick_place", cameras=[], name="arm"),
])

@env.task
class Move(capd.Task):
    async def setup(self, s):
        return "Move."

    async def grade(self, s, answer):
        return (await s["live"].state()).steps
"""


async def until(robot, reached):
    async with asyncio.timeout(30):
        while not reached(state := await robot.state()):
            await asyncio.sleep(0.01)
    return state


async def test_a_history_has_each_step_and_only_the_frames_asked_for(s):
    await s.robot.reset(options={"length": 5}, cameras=[])
    await s.robot.step(0, cameras=[])
    step = await s.robot.play([1, 2000, 3, 4, 5, 6], frames_at=[1, 5, -1])
    assert (step.first_step, step.steps, step.reward, step.action) == (1, 4, 4, 4)
    assert [entry.action for entry in step.history] == [1, 1000, 3, 4]
    assert [entry.observation["steps"] for entry in step.history] == [2, 3, 4, 5]
    assert [(e.reward, e.terminated) for e in step.history] == [(1, False)] * 3 + [(1, True)]
    assert ["clamped" in entry.info for entry in step.history] == [False, True, False, False]
    frames = [entry.observation.get("image.eye") for entry in step.history]
    assert [None if f is None else f.max() for f in frames] == [None, 3, None, 5]
    assert (await s.robot.state()).truth["rendered"] == [3, 5]


async def test_frames_can_be_left_out_of_a_chunks_end(s):
    for frames_at in ([], [0]):
        assert "image.eye" not in (await s.robot.play([1, 2], frames_at=frames_at)).observation
    assert (await s.robot.state()).truth["rendered"] == [3]


@pytest.mark.parametrize("frames_at", [[100], [-2], [0.5], 3, [2**40], range(100)])
async def test_frames_that_cannot_be_given_are_refused_before_anything_moves(s, frames_at):
    with pytest.raises((capd.InvalidArgument, capd.LimitExceeded), match="frames"):
        await s.robot.play([1] * 100, frames_at=frames_at)
    assert (await s.robot.state()).steps == 0


@pytest.mark.parametrize("shared", [True, False])
async def test_large_frames_arrive_intact_with_and_without_shared_memory(s, monkeypatch, shared):
    monkeypatch.setenv("CAPD_SHARED_FRAMES", str(int(shared)))
    robots = [s.robot, s.as_agent().robot]
    steps = [await robots[at % 2].step(1) for at in range(6)]
    steps += await asyncio.gather(*(robot.play([1, 1]) for robot in robots * 3))
    for step in steps:
        frame = step.observation["image.eye"]
        assert (frame.shape, frame.flags.writeable) == ((512, 512, 3), True)
        assert (frame == step.observation["steps"]).all()
    asked = [event.requests[0].get("shelf", {}) async for event in s.trace()]
    assert any(shelf.get("found") for shelf in asked) == shared


async def test_a_frame_never_changes_while_any_view_of_it_is_held(s):
    held = {}
    for count in range(1, 40):
        frame = (await s.robot.step(1)).observation["image.eye"]
        assert (frame == count).all()
        frame[0] = 255  # it is the caller's to write on
        if count % 3 == 0:
            held[count] = memoryview(frame[5:].reshape(-1))
        if count % 10 == 0:
            del held[min(held)]
        for kept, view in held.items():
            assert view[0] == view[-1] == kept


async def test_a_client_on_another_machine_gets_its_frames_in_the_message(s, monkeypatch):
    monkeypatch.setattr("os.readlink", lambda path: "/somewhere/else")
    for steps in range(1, 5):
        assert ((await s.robot.step(1)).observation["image.eye"] == steps).all()


async def test_the_spec_names_the_clock(s):
    assert [(await s[name].spec()).clock for name in ("robot", "live")] == ["lockstep", "live"]
    with pytest.raises(capd.InvalidArgument, match="control_hz"):
        await s["timeless"].spec()


async def test_the_live_world_runs_on_and_counts_late_steps(s):
    robot = s["live"]
    await robot.step(7, cameras=[])
    await until(robot, lambda state: state.late >= 5)
    step = await robot.play([8, 9], cameras=[])
    assert step.late == step.first_step - 1 >= 5
    assert step.reward == step.late + 2
    tape = (await robot.state()).truth["tape"]
    assert tape[: step.late + 3] == [7] * (1 + step.late) + [8, 9]


async def test_a_live_chunk_takes_its_time(s):
    began = asyncio.get_running_loop().time()
    await s["live"].play([1] * 31, cameras=[])
    assert asyncio.get_running_loop().time() - began >= 0.29


@pytest.mark.parametrize("name", ["robot", "live"])
async def test_overlapping_chunks_play_in_order_without_a_gap(s, name):
    chunks = [[0] * 100, *([n] * 3 for n in range(1, 12))]
    steps = await asyncio.gather(*(s[name].play(chunk, cameras=[]) for chunk in chunks))
    assert [step.late for step in steps] == [0] * 12
    assert (await s[name].state()).truth["tape"][:133] == np.concatenate(chunks).tolist()


async def test_observe_answers_while_a_chunk_plays_and_cancelling_drops_the_rest(s):
    robot = s["live"]
    playing = asyncio.create_task(robot.play(np.linspace(0, 1000, 10_000)))
    await until(robot, lambda state: state.steps)
    assert 0 < (await robot.observe())["steps"] < 10_000
    playing.cancel()
    tape = (await until(robot, lambda state: state.late >= 2)).truth["tape"]
    assert tape[-1] == tape[-2] < 1000


async def test_a_live_episode_that_ends_between_actions_is_reported_by_the_next(s):
    robot = s["live"]
    await robot.reset(options={"length": 4})
    await robot.step(1)
    await until(robot, lambda state: state.reason)
    step = await robot.play([2, 2])
    assert (step.steps, step.late, step.reward, step.terminated) == (0, 3, 3, True)


async def test_grading_stops_the_live_clock(s):
    await s.start("move")
    await s.as_agent()["live"].step(1)
    steps = (await s.grade()).reward
    await asyncio.sleep(0.1)
    assert (await s["live"].state()).steps == steps


async def test_a_reset_overtakes_a_chunk(s):
    robot = s["live"]
    playing = asyncio.create_task(robot.play([1] * 10_000))
    await until(robot, lambda state: state.steps)
    await robot.reset()
    with pytest.raises(capd.WrongState, match="was reset"):
        await playing
    assert (await robot.state()).truth["tape"] == []


async def test_a_crash_in_a_late_step_reaches_the_next_call(s):
    await s["live"].reset(options={"break": 3})
    await s["live"].step(1)
    with pytest.raises(capd.Crashed, match="gear"):
        await until(s["live"], lambda state: False)


async def test_a_live_episode_replays_in_lockstep(s):
    chunks = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 4, 6))
    await s["live_arm"].reset(5)
    await s["arm"].reset(5)
    held = None
    for chunk in chunks:
        live = await s["live_arm"].play(chunk)
        again = await s["arm"].play([*[held] * live.late, *chunk])
        np.testing.assert_array_equal(live.observation["joints"], again.observation["joints"])
        held = live.action
        await asyncio.sleep(0.05)
