"""How the `vla` and `random` agents play episodes, and what becomes of a policy's faults."""

import asyncio
import math
import socket

import numpy as np
import pytest

import capd
from tests.policy.servers import scripted
from tests.policy.world import evaluate, move, plays, told

TRACEBACK = """Traceback (most recent call last):
  File "pi.py", line 7, in infer
    return model(observation["state"])
KeyError: 'state'
"""


def counting(length):
    """Each action holds the step at which it was planned, and the step that it is for."""

    def reply(observation, socket):
        now = observation["clock"][0]
        return [[now, now + ahead, 0] for ahead in range(length)]

    return reply


async def test_an_episode_that_ends_within_a_chunk_is_counted_to_its_end(daemon):
    async with scripted(counting(10)) as server:
        run = await evaluate(daemon, server.url, seeds=range(3), max_steps=8)
    assert run.overall.mean == 1
    for episode in run.episodes:
        assert (episode.steps, episode.stop_reason, len(told(episode))) == (5, "done", 5)
        last = plays(run, episode)[-1]["responses"][0]["observation"]["parts"]["fields"][1]
        assert np.frombuffer(last["value"]["array"]["data"])[0] == 5


@pytest.mark.parametrize(
    ("args", "planned_at"),
    [({}, [0, 0, 0, 0, 4, 4, 4]), ({"replan": 3}, [0, 0, 0, 3, 3, 3, 6]), ({"replan": 9}, None)],
)
async def test_chunks_are_played_whole_or_replanned(daemon, args, planned_at):
    async with scripted(counting(4)) as server:
        run = await evaluate(daemon, server.url, [move(ends_at=7)], agent_args=args)
    planned, due, _ = np.transpose(told(run.episodes[0]))
    assert planned.tolist() == (planned_at or [0, 0, 0, 0, 4, 4, 4])
    assert due.tolist() == list(range(7))


async def test_an_ensemble_weighs_older_chunks_more(daemon):
    async with scripted(counting(3)) as server:
        run = await evaluate(daemon, server.url, agent_args={"ensemble": math.log(2)})
    planned, due, _ = np.transpose(told(run.episodes[0]))
    assert due == pytest.approx(range(5))
    assert planned == pytest.approx([0, 1 / 3, 4 / 7, 1 + 4 / 7, 2 + 4 / 7])


async def test_a_policy_stops_at_the_step_limit_or_at_a_default_one(daemon):
    async with scripted(lambda *_: np.zeros((700, 3))) as server:
        limited = await evaluate(daemon, server.url, [move(ends_at=0)], max_steps=3)
        endless = await evaluate(daemon, server.url, [move(ends_at=0)])
    outcomes = [(e.steps, e.stop_reason, e.reward) for e in limited.episodes + endless.episodes]
    assert outcomes == [(3, "max_steps", 0), (2000, "max_steps", 0)]


async def test_on_the_live_clock_the_policy_thinks_while_the_robot_moves(daemon):
    async def slowly(observation, socket):
        await asyncio.sleep(1)
        return counting(70)(observation, socket)

    async with scripted(slowly) as server:
        run = await evaluate(daemon, server.url, [move("move_live", ends_at=90)])
    planned, due, _ = np.transpose(told(run.episodes[0]))
    assert set(np.diff(due)) <= {0, 1}  # none was skipped
    assert due[-1] > 75  # waiting for the policy would have held the robot for 20 steps
    takeover = np.flatnonzero(planned)[0]
    assert takeover - planned[takeover] >= 20


@pytest.mark.parametrize("value", [math.nan, math.inf])
async def test_a_chunk_that_is_not_finite_is_graded_and_none_of_it_is_played(daemon, value):
    async with scripted(lambda *_: [[1, 1, 1]] * 8 + [[1, value, 1]]) as server:
        (episode,) = (await evaluate(daemon, server.url, agent_args={"replan": 5})).episodes
    assert (episode.reward, episode.stop_reason, told(episode)) == (0, "mistake", [])
    assert "for slide, in action 8" in episode.answer


@pytest.mark.parametrize(("gripper", "warnings"), [(2.5, 0), (100, 1)])
async def test_clamping_is_reported_and_other_units_are_warned_of(
    daemon, caplog, gripper, warnings
):
    async with scripted(lambda *_: [[1, 1, gripper]]) as server:
        run = await evaluate(daemon, server.url, seeds=range(2))
    assert all(episode.answer.endswith("Clamped: gripper.") for episode in run.episodes)
    assert caplog.text.count("rad for gripper, whose range is 0 to 2") == warnings


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda *_: np.zeros((10, 7)), "shape (10, 7), but the robot puppet takes (steps, 3)"),
        (lambda *_: np.zeros((0, 3)), "shape (0, 3)"),
        (lambda *_: np.zeros((2, 10, 3)), "shape (2, 10, 3)"),
        (lambda *_: [[1, 2, 3], [4]], "array of numbers"),
        (lambda *_: {"action": np.zeros((1, 3))}, "no 'actions', only: action"),
        (lambda *_: TRACEBACK, "failed: KeyError: 'state' (\"pi.py\", line 7)"),
        (
            lambda *_: TRACEBACK,
            "sent: joints float64[3], clock float64[2], prompt, image.top uint8",
        ),
        (lambda *_: b"\xc1", "cannot be read"),
        (lambda _, socket: socket.transport.abort(), "disconnected"),
    ],
)
async def test_a_bad_reply_is_an_error_with_its_cause_and_moves_nothing(daemon, reply, cause):
    async with scripted(reply) as server:
        run = await evaluate(daemon, server.url)
    (episode,) = run.episodes
    assert (episode.status, episode.reward) == ("error", None)
    assert cause in episode.error
    assert not plays(run, episode)


@pytest.mark.parametrize("limits", [{"agent_args": {"timeout": 0.5}}, {"timeout": 3}])
async def test_a_stall_is_an_error_whichever_clock_runs_out_first(daemon, limits):
    def once(observation, socket):
        return socket.wait_closed() if observation["clock"][0] else [[0, 0, 0]]

    async with scripted(once) as server:
        (episode,) = (await evaluate(daemon, server.url, **limits)).episodes
    assert episode.status == "error"
    assert f"{server.url} stalled" in episode.error


async def test_a_policy_that_is_only_slow_is_graded_when_time_runs_out(daemon):
    async with scripted(lambda *_: asyncio.sleep(0.1, [[0, 0, 0]])) as server:
        (episode,) = (await evaluate(daemon, server.url, [move(ends_at=0)], timeout=3)).episodes
    assert (episode.reward, episode.stop_reason) == (0, "timeout")


async def test_a_wrong_address_is_refused_before_a_run_is_made(daemon, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(capd.Unavailable, match="capd policy serve"):
            await evaluate(daemon, f"ws://127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(capd.InvalidArgument, match="vla:ws://HOST:PORT"):
        await evaluate(daemon, "127.0.0.1")
    assert not (tmp_path / "runs").exists()


async def test_resuming_warns_of_an_edited_mapping(daemon, tmp_path, caplog):
    file = tmp_path / "mapping.toml"
    async with scripted(counting(5)) as server:
        for unit, warned in (("rad", False), ("rad", False), ("deg", True)):
            file.write_text(f'angles = "{unit}"')
            await evaluate(daemon, server.url, agent_args={"mapping": file.name}, out="run")
            assert ("mapping.toml has changed" in caplog.text) == warned


async def test_random_actions_follow_from_the_seed_and_the_attempt(daemon):
    first, again = [await capd.evals.run(daemon, "random", seeds=[0, 1], group=2) for _ in "12"]
    actions = [told(episode) for episode in first.episodes]
    assert actions == [told(episode) for episode in again.episodes]
    assert len({str(each) for each in actions}) == 4
    turn, _, gripper = np.reshape(actions, (-1, 3)).T
    assert turn.min() < -50 < 50 < turn.max()
    assert 0 < gripper.min() < gripper.max() < 2


async def test_random_refuses_an_action_without_bounds(daemon):
    (episode,) = (await capd.evals.run(daemon, "random", tasks=["move_freely"])).episodes
    assert "finite bounds" in episode.error
