"""How an episode ends: what is graded, and what is an error."""

import asyncio
import sys
import time

import pytest

import capd
from capd.evals import run
from tests.evals.world import ARM, ENV, repeat, say


async def one(daemon, agent, task="touch", **options):
    (episode,) = (await run(daemon, agent, tasks=[task], **options)).episodes
    return episode


async def test_the_baselines_score_one_and_zero(daemon):
    reference, null = await run(daemon, "reference"), await run(daemon, "null")
    assert [(e.args, e.reward) for e in reference.episodes] == [({"n": 1}, 1), ({"n": 5}, 1)]
    assert null.summary["count"].mean == 0
    assert reference.complete
    assert null.complete
    assert await daemon.sessions() == []


async def test_each_row_is_played_on_each_seed_group_times(daemon):
    result = await run(daemon, "null", tasks=["say", "say"], seeds=range(3, 5), group=2)
    assert [(e.seed, e.attempt) for e in result.episodes] == [(3, 0), (3, 1), (4, 0), (4, 1)] * 2
    assert len({e.id for e in result.episodes}) == 8
    assert [len(group) for group in result.groups.values()] == [2] * 4
    assert result.episodes[0].args == {"text": "speak"}


async def test_a_failed_grader_gives_no_training_signal(daemon):
    answers = iter(["1", "0", "raise", "1"])

    async def agent(session, prompt):
        return next(answers)

    result = await run(daemon, agent, tasks=["say"], group=4, parallel=1)
    assert [e.reward for e in result.episodes] == [1, 0, None, 1]
    assert "the grader's bug" in result.episodes[2].error
    assert [e.advantage for e in result.episodes] == capd.evals.advantages([1, 0, None, 1])
    summary = result.summary["say"]
    assert (summary.mean, summary.mean_with_errors) == pytest.approx((2 / 3, 1 / 2))


async def test_a_failed_setup_is_an_error(daemon):
    episode = await one(daemon, "null", "broken")
    assert (episode.status, episode.reward) == ("error", None)
    assert "no scene" in episode.error


async def test_an_agent_has_only_the_agents_rights(daemon):
    async def agent(session, prompt):
        assert (await session.info()).args is None
        await session.grade("1")

    episode = await one(daemon, agent, "say")
    assert (episode.reward, episode.stop_reason) == (0, "mistake")
    assert "PermissionDenied" in episode.stop_detail


async def missing_file(session):
    await session.files.read("nothing.txt")


async def wrong_argument(session):
    await session.shell.run("true", timeout=float("nan"))


async def wait_in_vain(session):
    await (await session.shell.spawn("sleep 600")).wait(timeout=0.05)


async def in_a_task_group(session):
    async with asyncio.TaskGroup() as group:
        group.create_task(missing_file(session))


@pytest.mark.parametrize("mistake", [missing_file, wrong_argument, wait_in_vain, in_a_task_group])
async def test_a_call_that_the_session_refuses_is_graded_as_it_stands(daemon, mistake):
    async def agent(session, prompt):
        await session.shell.run("touch out")
        await mistake(session)

    episode = await one(daemon, agent)
    assert (episode.reward, episode.stop_reason) == (1, "mistake")
    assert "test_episodes.py, line" in episode.stop_detail


async def test_a_policy_that_emits_nan_gets_its_zero(serve):
    async def policy(session, prompt):
        await session.robot.step([0.0] * 6)
        await session.robot.step([float("nan")] * 6)

    episode = await one(await serve(ARM), policy, "stand")
    assert (episode.reward, episode.stop_reason) == (0, "mistake")


async def test_wrecking_its_world_does_not_spare_an_agent_a_zero(daemon):
    async def agent(session, prompt):
        await session.shell.run("rm -rf /workspace/*; kill -9 -1")
        await session.files.read("notes.txt")

    assert (await daemon.manifest()).isolation == "namespaces"
    assert (await one(daemon, agent, "count")).reward == 0


async def key_error(session, prompt):
    return {}["oops"]


async def exits(session, prompt):
    sys.exit(3)


async def cancels_itself(session, prompt):
    raise asyncio.CancelledError


async def returns_a_dict(session, prompt):
    return {"answer": 1}


async def returns_odd_messages(session, prompt):
    return capd.Answer("1", messages=[object()])


async def attaches_a_typo(session, prompt):
    await capd.harnesses.attach(session, "shel")


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (key_error, "KeyError: 'oops'"),
        (exits, "SystemExit: 3"),
        (cancels_itself, "CancelledError"),
        (returns_a_dict, "returns text or a capd.Answer"),
        (returns_odd_messages, "messages must be JSON"),
        (attaches_a_typo, "no harness 'shel'"),
    ],
)
async def test_a_bug_in_the_agent_is_an_error(daemon, agent, words):
    episode = await one(daemon, agent)
    assert (episode.status, episode.reward) == ("error", None)
    assert words in episode.error


async def test_a_command_is_stopped_when_time_runs_out(daemon):
    async def agent(session, prompt):
        await session.shell.run("sleep 1.5; echo late > out")

    episode = await one(daemon, agent, {"task": "touch", "args": {"wait": 1.5}}, timeout=0.5)
    assert (episode.reward, episode.stop_reason) == (0, "timeout")


async def answers_when_cancelled(session, prompt):
    try:
        await asyncio.sleep(600)
    except asyncio.CancelledError:
        return capd.Answer("1", messages=[{"role": "user", "content": prompt}], output_tokens=7)


async def blocks(session, prompt):
    time.sleep(0.4)
    return capd.Answer("1", messages=[{"role": "user", "content": prompt}], output_tokens=7)


@pytest.mark.parametrize("agent", [answers_when_cancelled, blocks])
async def test_a_late_answer_does_not_count_but_its_conversation_is_kept(daemon, agent):
    episode = await one(daemon, agent, "say", timeout=0.2)
    assert (episode.reward, episode.stop_reason, episode.reason) == (0, "timeout", "timeout")
    assert (episode.parts[0]["reason"], episode.output_tokens) == ("1 messages", 7)


async def test_the_end_of_the_steps_is_graded(daemon):
    async def agent(session, prompt):
        while True:
            await session.shell.run("touch out")

    episode = await one(daemon, agent, max_steps=3)
    assert (episode.reward, episode.stop_reason, episode.steps) == (1, "max_steps", 3)


async def test_an_answer_too_large_to_send_is_still_graded(daemon):
    async def agent(session, prompt):
        return "x" * (65 << 20)

    episode = await one(daemon, agent, "say")
    assert episode.reward == 0
    assert len(episode.answer) < 5000


async def test_parallel_is_how_many_play_at_once(daemon):
    together, open_at_once = asyncio.Barrier(3), []

    async def agent(session, prompt):
        await together.wait()
        open_at_once.append(len(await daemon.sessions()))
        await together.wait()

    assert (await run(daemon, agent, tasks=["say"], group=6, parallel=3, timeout=60)).complete
    assert open_at_once == [3] * 6


async def test_a_full_daemon_is_waited_out(serve):
    small = await serve(ENV, max_sessions=1)
    async with small.session():
        playing = asyncio.create_task(run(small.url, repeat, tasks=say(*"111"), token=small.token))
        done, _ = await asyncio.wait({playing}, timeout=1)
        assert not done
    assert (await playing).overall.mean == 1


async def test_cancelling_a_run_closes_its_sessions(daemon):
    playing = asyncio.Event()

    async def agent(session, prompt):
        playing.set()
        await asyncio.sleep(600)

    task = asyncio.create_task(run(daemon, agent, seeds=range(20), parallel=20, out="run"))
    await playing.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await daemon.sessions() == []
    assert capd.evals.load("run").episodes == []
