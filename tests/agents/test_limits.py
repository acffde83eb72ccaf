"""Keys, arguments, quotas and budgets: what stops a run, and how it goes on."""

import asyncio
import json
import socket
import time
from pathlib import Path

import pytest

import capd
from capd.evals import load, run
from tests.agents.servers import HANG, KEY, SERVERS, Fails, Reply, shell
from tests.support import run_cli

_GEMINI_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def gemini_limit(name, delay):
    details = [{"violations": [{"quotaId": name}]}, {"retryDelay": delay}]
    return Fails(429, _GEMINI_QUOTA, None, details=details)


@pytest.mark.parametrize(
    ("agent", "variable"),
    [
        ("anthropic:m", "ANTHROPIC_API_KEY"),
        ("openai:m", "OPENAI_API_KEY"),
        ("gemini:m", "GEMINI_API_KEY"),
        ("chat:m", "OPENAI_API_KEY"),
        ("browser-use:anthropic:m", "ANTHROPIC_API_KEY"),
    ],
)
async def test_a_missing_key_fails_before_anything_starts(agent, variable):
    with pytest.raises(capd.Unauthenticated, match=variable):
        await run("no-such-env.py", agent)


@pytest.mark.parametrize(
    ("kind", "url_variable", "key_variable"),
    [
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY"),
    ],
)
async def test_the_sdks_own_variables_are_heeded(
    daemon, scripted, monkeypatch, kind, url_variable, key_variable
):
    server = scripted(kind, Reply("3"))
    monkeypatch.setenv(url_variable, server.url)
    monkeypatch.setenv(key_variable, f"{KEY}\n")
    assert (await run(daemon, f"{kind}:{server.model}", tasks=["count"])).overall.mean == 1


@pytest.mark.parametrize(
    ("kind", "args", "words"),
    [
        ("chat", {"base_url": "localhost:8000"}, "whole URL"),
        ("gemini", {"temprature": 1}, "It takes: .*temperature"),
        ("chat", {"temperature": "hot"}, "temperature.*Expected `float"),
        ("anthropic", {"temperature": 1}, "no temperature"),
        ("openai", {"max_turns": 0}, "max_turns.*>= 1"),
        ("openai", {"safety_checks": "never"}, "safety_checks"),
        ("chat", {"harness": "shel"}, "Did you mean 'shell'"),
    ],
)
async def test_a_wrong_argument_is_refused_up_front(play, kind, args, words):
    with pytest.raises(capd.Error, match=words):
        await play(kind, **args)
    assert not Path("runs").exists()


async def test_browser_use_names_a_python_that_lacks_it(monkeypatch):
    monkeypatch.setenv("CAPD_BROWSER_USE_PYTHON", "/bin/false")
    with pytest.raises(capd.Unsupported, match="no Python with browser-use"):
        await run("no-such-env.py", "browser-use:m", agent_args={"base_url": "http://127.0.0.1:9"})


@pytest.mark.parametrize(
    ("kind", "refusal"),
    [
        ("openai", Fails(429, "Pay up.", code="insufficient_quota")),
        ("chat", Fails(402, "Insufficient credits.")),
        ("chat", Fails(429, "Come back tomorrow.", "86400")),
        ("anthropic", Fails(400, "Your credit balance is too low to access the API.")),
        ("gemini", gemini_limit("GenerateRequestsPerDayPerProjectPerModel", "3s")),
    ],
)
async def test_a_spent_quota_stops_the_run_until_it_is_resumed(daemon, scripted, kind, refusal):
    server = scripted(kind, Reply("3"), refusal, Reply("3"))
    options = {"tasks": ["count"], "group": 4, "parallel": 1, "out": "r"}
    arguments = (daemon, f"{kind}:{server.model}")
    with pytest.raises(capd.LimitExceeded, match=r"To resume, run it again with out='.*/r'"):
        await run(*arguments, agent_args=server.agent_args, **options)
    assert [episode.reward for episode in load("r").episodes] == [1, None]
    assert (await run(*arguments, agent_args=server.agent_args, **options)).complete
    assert len(server.requests) == 5


async def test_a_token_budget_stops_the_run_and_a_larger_one_resumes_it(daemon, scripted):
    server = scripted("chat", *[Reply(shell("true")), Reply("3")] * 2, Reply("3"))
    Path("tasks.jsonl").write_text('{"task": "count"}')
    variables = {"CAPD_TOKEN": daemon.token, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
    command = f"eval {daemon.url} --agent chat:org/tiny:1b --tasks tasks.jsonl --out r --json"
    command += " --group 3 --parallel 1 --token-budget"
    stopped = await asyncio.to_thread(run_cli, *command.split(), 30, env=variables)
    assert stopped.returncode == 1
    assert [episode["reward"] for episode in json.loads(stopped.stdout)["episodes"]] == [1, None]
    assert "used 36 tokens" in stopped.stderr
    assert "Raise --token-budget" in stopped.stderr
    assert f"with --out {Path.cwd()}/r" in stopped.stderr
    assert server.requests[0]["model"] == "org/tiny:1b"
    options = {"tasks": "tasks.jsonl", "group": 3, "out": "r"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        with pytest.raises(capd.LimitExceeded, match="used 24 tokens"):  # by what is graded
            await run(daemon, "chat:org/tiny:1b", token_budget=24, **options)
        assert len(server.requests) == 3
        assert (await run(daemon, "chat:org/tiny:1b", token_budget=99, **options)).complete


async def test_a_token_budget_counts_any_agents_answers(daemon):
    async def agent(session, prompt):
        return capd.Answer("3", input_tokens=7, output_tokens=3)

    with pytest.raises(capd.LimitExceeded, match="used 20 tokens"):
        await run(daemon, agent, tasks=["count"], group=5, parallel=1, token_budget=15)


@pytest.mark.parametrize(
    ("kind", "refusal"),
    [
        ("anthropic", Fails(429, "Slow down.", "1")),
        ("gemini", gemini_limit("GenerateRequestsPerMinutePerProjectPerModel", "1s")),
    ],
)
async def test_a_retry_waits_for_as_long_as_the_server_asks(play, kind, refusal):
    times = []

    def timed(reply):
        return lambda request: times.append(time.monotonic()) or reply

    assert (await play(kind, timed(refusal), timed(Reply("3")))).ending == (1, "done")
    assert times[1] - times[0] >= 1


async def test_time_that_runs_out_is_graded_unless_the_server_is_failing(play):
    assert (await play("chat", Reply(shell("sleep 3")), HANG, timeout=4)).ending == (0, "timeout")
    played = await play("chat", Fails(429, "Slow down.", "100"), timeout=3)
    assert (played.episode.status, len(played.server.requests)) == ("error", 1)
    assert "Slow down" in played.episode.error


async def test_a_server_that_is_silent_for_most_of_the_time_is_an_error(play):
    played = await play("chat", HANG, timeout=4)
    assert (played.episode.status, played.episode.reward) == ("error", None)
    assert "gave no reply" in played.episode.error


@pytest.mark.parametrize("kind", SERVERS)
async def test_a_server_that_is_not_there_is_an_error(play, kind):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert "did not answer" in (await play(kind, base_url=url, retries=0)).episode.error


async def test_a_harness_that_does_not_fit_is_no_zero(play):
    assert (await play("anthropic", Reply("3"), harness="arm")).episode.status == "error"
