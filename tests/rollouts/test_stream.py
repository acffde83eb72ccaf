"""The stream of groups, and the step-wise adapter."""

import asyncio
import itertools
import os
import signal

import pytest

import capd
from capd.rollouts import reset, stream
from tests.daemon.serving import served
from tests.rollouts.conftest import ENV
from tests.support import eventually, write_env


def saying(*answers):
    said = itertools.cycle(answers)

    async def agent(session, prompt):
        return next(said)

    return agent


async def only_group(daemon, *answers, **options):
    async with stream(
        daemon, saying(*answers), group=len(answers), parallel=1, **options
    ) as groups:
        (group,) = [group async for group in groups]
    return group


async def test_an_error_is_no_zero_and_gives_no_signal(daemon):
    group = await only_group(daemon, "=1", "=0", "raise", "=1", scale=False)
    assert group.rewards == [1, 0, None, 1]
    assert group.advantages == [*map(pytest.approx, (1 / 3, -2 / 3)), None, pytest.approx(1 / 3)]
    assert "the grader broke" in group.rollouts[2].error
    assert group.has_spread


@pytest.mark.parametrize("answers", [["=0.7"], ["=0.1"] * 3])
async def test_equal_rewards_have_no_advantage(daemon, answers):
    group = await only_group(daemon, *answers)
    assert group.advantages == [0] * len(answers)
    assert not group.has_spread


@pytest.mark.parametrize("ahead", [0, 2])
async def test_it_plays_only_so_far_ahead_of_its_reader(daemon, ahead):
    begun, drawn = [], []

    async def agent(session, prompt):
        begun.append(session.id)

    seeds = (drawn.append(seed) or seed for seed in itertools.count())
    async with stream(daemon, agent, seeds=seeds, group=2, ahead=ahead) as groups:
        for taken in (1, 2, 3):
            await anext(groups)

            async def has_caught_up(expected=2 * (taken + ahead)):
                return len(begun) == expected and not await daemon.sessions()

            await eventually(has_caught_up)
            assert len(drawn) == taken + ahead


async def test_leaving_closes_every_session(daemon):
    async def agent(session, prompt):
        await asyncio.Event().wait()

    async def are_open():
        return len(await daemon.sessions()) == 6

    async with stream(daemon, agent, seeds=range(9), group=3, ahead=2) as groups:
        reading = asyncio.create_task(anext(groups))
        await eventually(are_open)
        reading.cancel()
    assert await daemon.sessions() == []


async def test_leaving_while_sessions_open_and_close_leaves_none(daemon):
    async with stream(daemon, "null", seeds=itertools.count(), group=4, parallel=6) as groups:
        await anext(groups)
    assert await daemon.sessions() == []


async def test_it_waits_for_sessions_that_others_hold(daemon):
    held = [await daemon.session() for _ in range(7)]
    async with stream(daemon, saying("=1"), seeds=range(2), group=3) as groups:
        assert [group.rewards async for group in groups] == [[1, 1, 1]] * 2
    for session in held:
        await session.close()


async def test_a_dead_daemon_ends_the_stream(tmp_path):
    async with capd.launch(write_env(tmp_path, ENV)) as doomed:

        async def agent(session, prompt):
            os.kill(doomed.pid, signal.SIGKILL)
            await asyncio.Event().wait()

        async with stream(doomed, agent, seeds=itertools.count(), group=1, ahead=0) as groups:
            with pytest.raises(capd.Unavailable):
                await anext(groups)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"group": 0}, "group must be"),
        ({"ahead": -1}, "ahead is"),
        ({"seeds": 3}, "seeds takes"),
        ({"seeds": range(0)}, "no seed"),
        ({"tasks": ["gues"]}, "Did you mean 'guess'"),
    ],
)
async def test_a_wrong_call_fails_at_once(daemon, options, complaint):
    with pytest.raises(capd.Error, match=complaint):
        await stream(daemon, "null", **options)


async def test_a_trainer_can_own_the_loop(daemon):
    async with reset(daemon, "guess", seed=3) as episode:
        assert episode.prompt == [{"role": "user", "content": "What is the code?"}]
        assert [tool["function"]["name"] for tool in episode.list_tools()] == ["peek"]
        assert (await episode.call_tool("peek", "{")).is_error
        code = (await episode.call_tool("peek")).text
        assert not episode.done
        assert await episode.reward(code, messages=episode.prompt) == 1
        assert await episode.reward("another try") == 1
        assert (episode.done, episode.grade.reason) == (True, "1 messages")
        with pytest.raises(capd.WrongState):
            await episode.call_tool("peek")
    assert await daemon.sessions() == []


async def test_steps_run_out_but_an_answer_still_counts(daemon):
    async with reset(daemon, "guess", max_steps=1) as episode:
        code = (await episode.call_tool("peek")).text
        assert (await episode.call_tool("peek")).is_error
        assert episode.done
        assert await episode.reward(code) == 1


async def test_a_failed_reset_or_grade_is_raised_and_leaves_nothing(daemon):
    with pytest.raises(capd.NotFound):
        await reset(daemon, "nothing")
    async with reset(daemon, "guess") as episode:
        with pytest.raises(capd.TaskError):
            await episode.reward("raise")
    assert await daemon.sessions() == []


def test_both_work_without_await(daemon):
    with capd.sync.connect(daemon.url, token=daemon.token) as blocking:
        with capd.sync.rollouts.reset(blocking, "guess") as episode:
            assert episode.reward(episode.call_tool("peek").text) == 1
        with capd.sync.rollouts.stream(blocking, "null", seeds=[4, 5], group=2) as groups:
            assert sorted(group.seed for group in groups) == [4, 5]


async def test_an_episode_that_fails_on_a_draining_daemon_ends_the_stream(tmp_path):
    with served(write_env(tmp_path, ENV), "--drain", "60", CAPD_TOKEN="t" * 32) as leaving:

        async def agent(session, prompt):
            leaving.process.terminate()
            await eventually(lambda: "Draining" in leaving.log_file.read_text())
            return "raise"

        async with stream(leaving.url, agent, group=1, token="t" * 32) as groups:
            with pytest.raises(capd.Unavailable, match="shutting down"):
                await anext(groups)


async def test_an_answer_after_the_sessions_lifetime_does_not_count(serve):
    brief = await serve(ENV.replace("sessions=8", "lifetime=2"))
    async with reset(brief, "guess") as episode:

        async def is_over():
            await episode.call_tool("peek")
            return episode.done

        await eventually(is_over)
        assert await episode.reward("=1") == 0


async def test_an_agent_cannot_read_earlier_runs(tmp_path):
    shell = '[capd.capabilities.Shell(workspace=".")], limits='
    for folder in ("runs", "notes"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "text").write_text(folder)

    async def agent(session, prompt):
        return (await session.shell.run("cat */text")).stdout

    source = "import capd.capabilities\n" + ENV.replace("limits=", shell)
    async with stream(write_env(tmp_path, source), agent, group=1) as groups:
        assert (await anext(groups)).rollouts[0].answer == "notes"
