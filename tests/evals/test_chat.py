import asyncio
import base64
import json
import socket
from pathlib import Path

import pytest

import capd
from capd.evals import run
from tests.evals.scripted_server import (
    HANG,
    ScriptedServer,
    bash,
    calls,
    check_history,
    fails,
    says,
)
from tests.evals.world import ARM
from tests.support import run_cli


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def play(daemon, server):
    async def play(*script, task="count", on=daemon, timeout=None, max_steps=None, **args):
        server.script = script
        limits = {"timeout": timeout, "max_steps": max_steps}
        args = {"base_url": server.url, **args}
        result = await run(on, "chat:tiny", tasks=[task], agent_args=args, **limits)
        (episode,) = result.episodes
        lines = result.trace(episode)
        return episode, [line["message"] for line in lines if line["type"] == "message"]

    return play


async def test_a_model_solves_a_task_with_tools(play, server):
    look = calls(bash("wc -l < notes.txt"), reasoning_content="Count them.")
    episode, messages = await play(look, says("3"), system="Be brief.", temperature=0, max_tokens=9)
    assert (episode.reward, episode.stop_reason, episode.steps) == (1, "done", 1)
    assert (episode.input_tokens, episode.output_tokens) == (20, 4)
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool", "assistant"]
    assert messages[3]["content"].startswith("3")
    last = server.requests[-1]
    assert (last["model"], last["temperature"], last["max_tokens"]) == ("tiny", 0, 9)
    assert last["messages"] == messages[:-1]
    assert last["messages"][2]["reasoning_content"] == "Count them."
    assert "bash" in [tool["function"]["name"] for tool in last["tools"]]


async def test_malformed_calls_get_error_results_and_the_rest_run(daemon, server):
    cut_off = ("bash", '{"command": "ls')
    server.script = [calls(cut_off, ("bash", "[1]"), bash("wc -l < notes.txt")), says("3")]
    Path("tasks.jsonl").write_text('{"task": "count"}')
    variables = {"CAPD_TOKEN": daemon.token, "OPENAI_BASE_URL": server.url}
    flags = ["--tasks", "tasks.jsonl", "--agent-arg", "max_turns=2", "--json"]
    done = await asyncio.to_thread(
        run_cli, "eval", daemon.url, "--agent", "chat:org/tiny:1b", *flags, env=variables
    )
    assert json.loads(done.stdout)["overall"]["mean"] == 1
    assert server.requests[0]["model"] == "org/tiny:1b"
    results = {m["tool_call_id"]: m["content"] for m in server.requests[1]["messages"][2:]}
    assert [results[id].startswith("Error") for id in ("c0", "c1", "c2")] == [True, True, False]


async def test_nothing_that_a_model_writes_turns_a_zero_into_an_error(play):
    odd = [
        {"function": {"name": "bash", "arguments": {"command": "touch out"}}},
        {"id": "same", "function": {"name": "no such\ntool", "arguments": ""}},
        {"id": "same", "function": {"name": "bash", "arguments": '{"command": "\ud800\0"}'}},
        {"id": "nan", "function": {"name": "bash", "arguments": '{"timeout": NaN}'}},
        {"id": "bare"},
    ]
    episode, messages = await play(says("\ud83d", tool_calls=odd), says(None), task="touch")
    assert (episode.reward, episode.stop_reason) == (1, "done")
    assert [m["content"].startswith("Error") for m in messages[2:7]] == [False] + [True] * 4


async def test_a_tools_images_reach_the_model(play, serve, server):
    arm = await serve(ARM)
    episode, _ = await play(calls(("look", "{}"), ("look", "")), says(""), task="stand", on=arm)
    assert episode.status == "graded"
    parts = server.requests[1]["messages"][-1]["content"]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    assert len(urls) == 4
    assert base64.b64decode(urls[0].removeprefix("data:image/png;base64,"))[:4] == b"\x89PNG"
    server.requests.clear()
    await play(calls(("look", "{}")), says(""), task="stand", on=arm, images=False)
    assert "image_url" not in json.dumps(server.requests[1])


@pytest.mark.parametrize(
    ("reply", "limits", "reason"),
    [
        (fails(400, "Too long.", code="context_length_exceeded"), {}, "context_full"),
        (fails(400, "This model's maximum context length is 8 tokens."), {}, "context_full"),
        (fails(400, "the request exceeds the available context size"), {}, "context_full"),
        (fails(500, "Failed to parse tool call arguments as JSON"), {}, "bad_reply"),
        (fails(400, "Flagged.", code="content_filter"), {}, "refused"),
        (says("I was about to", "length"), {}, "max_tokens"),
        (calls(bash("true")), {"max_turns": 3}, "max_turns"),
        (calls(bash("true"), bash("true"), bash("true")), {"max_steps": 2}, "max_steps"),
        (HANG, {"timeout": 3}, "timeout"),
    ],
)
async def test_a_stop_is_graded_with_the_conversation_so_far(play, reply, limits, reason):
    episode, messages = await play(calls(bash("touch out")), reply, task="touch", **limits)
    assert (episode.reward, episode.stop_reason) == (1, reason)
    assert [message["role"] for message in messages[:3]] == ["user", "assistant", "tool"]
    assert episode.input_tokens >= 10
    check_history(messages)


async def test_a_passing_outage_is_ridden_out(play):
    episode, _ = await play(fails(429, "Slow down."), fails(503, "Loading."), says("3"))
    assert episode.reward == 1


@pytest.mark.parametrize(
    ("reply", "args", "tries", "words"),
    [
        (fails(500, "context deadline exceeded"), {}, 5, "answered 500"),
        (fails(401, "Wrong key sk-very-secret."), {}, 1, "Wrong key <secret>"),
        (fails(404, "No such model."), {}, 1, "Check the model's name"),
        (fails(429, "Pay up.", code="insufficient_quota"), {}, 1, "Pay up"),
        ((200, {"choices": []}), {"retries": 0}, 1, "no chat completion"),
        (HANG, {"retries": 0, "request_timeout": 1}, 1, "did not answer"),
    ],
)
async def test_an_outage_is_an_error(play, server, monkeypatch, reply, args, tries, words):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    episode, messages = await play(reply, **args)
    assert (episode.status, episode.reward, len(messages)) == ("error", None, 1)
    assert words in episode.error
    assert server.keys == ["Bearer sk-very-secret"] * tries


async def test_time_that_runs_out_in_an_outage_is_no_zero(play, server):
    server.retry_after = "100"
    episode, _ = await play(fails(429, "Slow down."), timeout=3)
    assert (episode.status, len(server.requests)) == ("error", 1)
    assert "Slow down" in episode.error


async def test_a_server_that_is_not_there_is_an_error(play):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        episode, _ = await play(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}", retries=0)
    assert "did not answer" in episode.error


async def test_a_harness_that_does_not_fit_is_no_zero(play):
    episode, _ = await play(says("3"), harness="arm")
    assert episode.status == "error"


async def test_the_hosted_server_needs_a_key_before_anything_starts():
    with pytest.raises(capd.Unauthenticated, match="OPENAI_API_KEY"):
        await run("no-such-env.py", "chat:big")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"base_url": "localhost:8000"}, "whole URL"),
        ({"temprature": 1}, "It takes: .*temperature"),
        ({"temperature": "hot"}, "temperature.*Expected `float"),
        ({"max_turns": 0}, "max_turns.*>= 1"),
        ({"harness": "shel"}, "Did you mean 'shell'"),
    ],
)
async def test_a_wrong_argument_is_refused_up_front(play, args, words):
    with pytest.raises(capd.Error, match=words):
        await play(**args)
    assert not Path("runs").exists()
