"""An OpenEnv server as a target, against a stand-in."""

import asyncio
import contextlib
import json
import socket

import pytest

import capd
from capd.core import errors
from capd.evals.targets import reach
from tests.openenv.stand_in import StandIn
from tests.support import eventually


@pytest.fixture(scope="module")
async def server():
    async with StandIn().serving() as server:
        yield server


@pytest.fixture(scope="module")
async def daemon(server):
    async with contextlib.AsyncExitStack() as stack:
        yield (await reach(f"openenv:{server.url}", None, False, stack))[0]


@pytest.fixture(autouse=True)
async def _nothing_is_left(server):
    server.resets.clear()
    server.steps.clear()
    yield
    await eventually(lambda: not server.active)


async def walker(session, prompt):
    """It swallows every failure, which must not earn it a grade."""
    async with capd.harnesses.attach(session) as kit:
        for move in (3, 1, 2):
            with contextlib.suppress(capd.Error):
                await kit.call("step", {"move": move})
    return "done"


async def played(daemon, folder, **args):
    tasks = [{"task": "episode", "args": args}]
    (episode,) = (await capd.evals.run(daemon, walker, tasks=tasks, out=folder)).episodes
    return episode


async def test_the_action_is_the_tool_and_a_refused_one_is_a_result(daemon, server):
    async with capd.rollouts.reset(daemon, "episode", {"reset": {"level": 2}}, seed=7) as episode:
        assert server.resets == [{"seed": 7, "level": 2}]
        assert "Walk far." in episode.prompt[0]["content"]
        assert '{"start": 7}' in episode.prompt[0]["content"]
        (tool,) = episode.list_tools("mcp")
        assert (tool["name"], list(tool["inputSchema"]["properties"])) == ("step", ["move"])
        refused = await episode.call_tool("step", {"move": 9})
        assert refused.is_error
        assert "move: Input should be at most 3" in refused.text
        for unsendable in ('{"move": "\\ud800"}', {"move": "x" * (5 << 20)}):
            assert "cannot be sent" in (await episode.call_tool("step", unsendable)).text
        for _ in range(3):
            last = await episode.call_tool("step", {"move": 2})
        assert json.loads(last.text) == {"observation": {"count": 3}, "reward": 2, "done": True}
        assert (await episode.call_tool("step", {"move": 3})).is_error
        assert await episode.reward() == 6
    assert server.steps == [2, 2, 2]


@pytest.mark.parametrize(("rule", "reward"), [("sum", 6), ("last", 2), ("max", 3)])
async def test_the_reward_is_made_from_the_steps(daemon, tmp_path, rule, reward):
    assert (await played(daemon, tmp_path, reward=rule)).reward == reward


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("reset", "no such level"),
        ("raise", "that way is shut"),
        ("traceback", "KeyError: 'door'"),
        ("drop", "lost its connection"),
        ("garbage", "not OpenEnv"),
        ("nan", "not a finite number"),
    ],
)
async def test_a_servers_fault_is_an_error_episode(daemon, server, tmp_path, fault, said):
    episode = await played(daemon, tmp_path, reset={"fault": fault})
    assert (episode.status, episode.reward) == ("error", None)
    assert said in episode.error
    assert len(server.resets) == 1


async def test_a_timeout_starts_no_new_session(daemon, server, tmp_path):
    episode = await played(daemon, tmp_path, reset={"fault": "hang"}, call_timeout=2)
    assert episode.status == "error"
    assert "did not answer a step" in episode.error
    assert (len(server.resets), server.steps) == (1, [3, 1])


async def test_an_exception_can_count_as_a_refusal(daemon, tmp_path):
    episode = await played(daemon, tmp_path, reset={"fault": "raise"}, exceptions_refuse=True)
    assert episode.reward == 5


async def test_a_call_that_is_given_up_keeps_answers_in_step(daemon, server):
    async with daemon.session() as s:
        await s.start("episode", {"reset": {"fault": "slow"}})
        tools = s.as_agent().openenv
        await tools.call("step", {"move": 1})
        slow = asyncio.create_task(tools.call("step", {"move": 2}))
        await eventually(lambda: server.steps == [1, 2])
        slow.cancel()
        last = asyncio.create_task(tools.call("step", {"move": 3}))
        await s.info()
        server.gate.set()
        assert json.loads((await last).text)["observation"] == {"count": 3}
        assert (await s.grade("")).reward == 6


async def test_an_agent_cannot_reset_or_finish_and_nobody_can_fork(daemon, server):
    async with daemon.session() as s:
        await s.start("episode")
        for name in ("openenv/reset", "openenv/finish"):
            assert "There is no tool" in (await s.as_agent().openenv.call(name)).text
        for copy in (s.checkpoint, s.fork):
            with pytest.raises(errors.Unsupported, match="cannot copy"):
                await copy()
        assert not (await s.as_agent().openenv.call("step", {"move": 1})).is_error
    assert len(await daemon.sessions()) == 0


async def test_a_queue_that_never_moves_ends(daemon):
    async with daemon.session() as first, daemon.session() as second:
        await first.start("episode")
        with pytest.raises(capd.Error, match="has been full"):
            await second.start("episode", {"queue_timeout": 0.1})


async def test_a_plain_url_queues_for_one_place_and_resumes(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPD_TOKEN", "a-daemons-token")  # the stand-in refuses any token
    before = server.refused
    run = await capd.evals.run(server.url, walker, seeds=range(8), parallel=8, out=tmp_path)
    assert [(e.reward, e.steps) for e in run.episodes] == [(6, 3)] * 8
    assert sorted(reset["seed"] for reset in server.resets) == list(range(8))
    assert server.refused > before
    url = server.url.replace("http", "ws") + "/ws"
    again = await capd.evals.run(url, walker, seeds=range(8), out=tmp_path)
    assert (len(again.episodes), len(server.resets)) == (8, 8)


async def test_a_daemon_may_still_be_named_with_http(daemon, tmp_path):
    url = daemon.url.replace("grpc", "http")
    run = await capd.evals.run(url, "random", token=daemon.token, out=tmp_path)
    assert run.episodes[0].status == "graded"


async def test_a_wrong_target_fails_before_the_run(server, tmp_path, monkeypatch):
    monkeypatch.delenv("CAPD_TOKEN", raising=False)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{unused.getsockname()[1]}"
        for target, said in [
            (dead, "cannot be reached.*Start it"),
            (f"openenv:{dead}", "cannot be reached.*Start it"),
            (f"{server.url}/elsewhere", "not an OpenEnv server"),
            ("openenv:", "Write it as"),
            ("openenv:http://127.0.0.1:99999", "Write it as"),
            ("openenv:http://me:hunter2@127.0.0.1:1", "^That is not"),
        ]:
            with pytest.raises(capd.Error, match=said):
                await capd.evals.run(target, "null", out=tmp_path / "run")
    monkeypatch.setattr(server, "moved_to", "ws://127.0.0.1:99999/ws")
    with pytest.raises(errors.Unavailable, match="takes no connection"):
        await capd.evals.run(server.url, "null", out=tmp_path / "run")
    monkeypatch.setattr(server, "token", "open-sesame")
    with pytest.raises(errors.Unauthenticated, match="CAPD_OPENENV_TOKEN"):
        await capd.evals.run(server.url, "null", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
