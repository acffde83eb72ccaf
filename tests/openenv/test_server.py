"""`capd openenv`, with plain websockets as the client."""

import asyncio
import base64
import contextlib
import http.client
import json
import os
import socket
from urllib.parse import urlsplit

import jsonschema
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

import capd
from capd.core import errors
from tests.openenv.serving import ENV, served
from tests.support import eventually, run_cli

COUNT = {"tool_name": "bash", "arguments": {"command": "wc -l < notes.txt"}}
TOKEN = "open-sesame"


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)


@pytest.fixture(scope="module")
def url(daemon):
    with served(daemon.url, CAPD_TOKEN=daemon.token) as url:
        yield url


@pytest.fixture(autouse=True)
async def _no_session_is_left(daemon):
    yield

    async def is_empty():
        """A session that is closing is no longer listed, but still has its place."""
        with contextlib.suppress(errors.DaemonFull):
            async with daemon.session(), daemon.session():
                return True

    await eventually(is_empty)


@contextlib.asynccontextmanager
async def client(url, query="", **options):
    async with connect(f"{url.replace('http', 'ws')}/ws{query}", proxy=None, **options) as line:

        async def ask(kind, **data):
            await line.send(json.dumps({"type": kind, "data": data}))
            return json.loads(await line.recv())["data"]

        ask.line = line
        yield ask


def fetch(url, path, body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as line:
        line.request("GET" if body is None else "POST", path, body, headers)
        response = line.getresponse()
        return response.status, json.loads(response.read())


async def test_an_episode_is_tool_calls_and_then_an_answer(url, daemon):
    schemas = fetch(url, "/schema")[1]
    jsonschema.validate(COUNT, schemas["action"])
    async with client(url) as ask:
        first = await ask("reset", task="count", args={"n": 5}, seed=2, episode_id="mine")
        assert first["observation"]["prompt"] == "How many lines has notes.txt?"
        assert (first["reward"], first["done"]) == (None, False)
        listed = (await ask("step", type="list_tools"))["observation"]["tools"]
        assert listed == first["observation"]["tools"]
        counted = await ask("step", **COUNT)
        assert counted["observation"]["result"]["data"].strip() == "7"
        last = await ask("step", answer="7")
        assert last == {"observation": {"stop_reason": "answer"}, "reward": 1, "done": True}
        assert await daemon.sessions() == []
        for data in (first, counted, last):
            jsonschema.validate(data["observation"], schemas["observation"])
        state = {"episode_id": "mine", "step_count": 2, "task": "count", "seed": 2, "done": True}
        assert await ask("state") == state
        assert "is over" in (await ask("step", answer="8"))["message"]
        await ask("reset", seed=1)  # the seed picks the second task
        assert (await ask("step", answer="21"))["reward"] == 1


async def test_the_agent_has_the_tasks_tools_and_steps_and_no_more(url):
    async with client(url) as ask:
        first = (await ask("reset"))["observation"]
        assert "peek" not in [tool["name"] for tool in first["tools"]]
        assert (await ask("step", tool_name="peek"))["observation"]["result"]["is_error"]
        for _ in range(first["max_steps"] + 1):
            if (last := await ask("step", **COUNT))["done"]:
                break
        assert (last["reward"], last["observation"]["stop_reason"]) == (0, "limit")


async def test_a_bad_frame_gets_one_error_and_spoils_nothing(url):
    async with client(url) as ask:
        assert "call reset" in (await ask("step", **COUNT))["message"]
        await ask("reset", task="count", seed=0)
        for text in ("{", "[]", b"\xff", "[" * 100_000):
            await ask.line.send(text)
            assert json.loads(await ask.line.recv())["data"]["code"] == "INVALID_JSON"
        assert (await ask("grade"))["code"] == "UNKNOWN_TYPE"
        for kind, data in [
            ("reset", {"task": "cuont"}),
            ("reset", {"task": "count", "args": {"n": "many"}}),
            ("reset", {"seed": -1}),
            ("reset", {"seed": 1 << 70}),
            ("reset", {"n": 5}),
            ("step", {}),
            ("step", {"answer": 3}),
            ("step", {"\ud800": 3}),
            ("step", {"answer": "3", **COUNT}),
            ("step", {"type": "answer", **COUNT}),
        ]:
            assert (await ask(kind, **data))["code"] == "VALIDATION_ERROR", data
        assert (await ask("step", answer="3"))["reward"] == 1


async def test_a_graders_fault_is_never_a_zero(url):
    async with client(url) as ask:
        await ask("reset")
        assert (await ask("step", answer="crash"))["code"] == "EXECUTION_ERROR"
        assert (await ask("step", answer="3"))["code"] == "SESSION_ERROR"


async def test_a_client_that_vanishes_in_a_step_leaves_no_session(url, daemon):
    async def has_begun():
        return (await daemon.sessions())[0].steps

    async with client(url) as ask:
        await ask("reset")
        action = {"tool_name": "bash", "arguments": {"command": "sleep 100"}}
        await ask.line.send(json.dumps({"type": "step", "data": action}))
        await eventually(has_begun)
        ask.line.transport.abort()


async def test_capacity_follows_the_daemons(url, daemon):
    async with daemon.session(), daemon.session(), client(url) as ask:
        assert (await ask("reset"))["code"] == "CAPACITY_REACHED"
        await ask.line.wait_closed()
    async with client(url) as one, client(url) as two:
        await asyncio.gather(one("state"), two("state"))
        async with client(url) as three:
            refusal = json.loads(await three.line.recv())["data"]
    assert (refusal["code"], refusal["max_sessions"]) == ("CAPACITY_REACHED", 2)


async def test_json_rpc_reaches_a_connections_tools(url):
    def rpc(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return fetch(url, "/mcp", json.dumps(request))[1]

    for body in ("{}", "{", "[]"):
        assert "error" in fetch(url, "/mcp", body)[1]
    id = rpc("openenv/session/create")["result"]["session_id"]
    assert "belong to an episode" in rpc("tools/list", session_id=id)["error"]["message"]
    async with client(url, f"?session_id={id}") as ask:
        await ask("reset", task="count", seed=0)
        called = rpc("tools/call", session_id=id, name="bash", arguments=COUNT["arguments"])
        assert called["result"]["data"].strip() == "3"


async def test_a_web_page_cannot_drive_it(url):
    assert fetch(url, "/health") == (200, {"status": "healthy"})
    assert fetch(url, "/mcp", "{}", Origin="https://page.example")[0] == 403
    assert fetch(url, "/schema", Host="rebound.example")[0] == 403
    for origin in ("https://page.example", "null", "http://127.0.0.1:1"):
        with pytest.raises(InvalidStatus, match="403"):
            async with client(url, origin=origin):
                pass
    with (
        socket.create_connection(("127.0.0.1", urlsplit(url).port)) as ours,
        pytest.raises(InvalidStatus, match="403"),
    ):
        await connect("ws://rebound.example/ws", sock=ours, origin="http://rebound.example")


def test_it_refuses_a_wrong_address(url, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "CAPD_OPENENV_TOKEN"}
    for listen, said in [("0.0.0.0:0", "CAPD_OPENENV_TOKEN"), (urlsplit(url).netloc, "in use")]:
        result = run_cli("openenv", tmp_path / "none.py", "--listen", listen, env=env)
        assert (result.returncode, said in result.stderr) == (2, True), result.stderr


async def test_with_a_token_and_there_and_back(daemon, tmp_path, monkeypatch):
    async def counter(session, prompt):
        async with capd.harnesses.attach(session) as kit:
            return (await kit.call("bash", COUNT["arguments"])).text

    monkeypatch.setenv("CAPD_OPENENV_TOKEN", TOKEN)
    with served(daemon.url, CAPD_TOKEN=daemon.token) as url:
        basic = f"Basic {base64.b64encode(f'me:{TOKEN}'.encode()).decode()}"
        for given, status in [("", 401), ("Bearer é", 401), ("Basic =", 401), (basic, 200)]:
            assert fetch(url, "/schema", Authorization=given)[0] == status
        assert fetch(url, "/health")[0] == 200
        with pytest.raises(InvalidStatus, match="403"):
            async with client(url):
                pass
        run = await capd.evals.run(url, counter, seeds=range(4), out=tmp_path)
        assert [episode.reward for episode in run.episodes] == [1] * 4
        stack, bearer = contextlib.AsyncExitStack(), {"Authorization": f"Bearer {TOKEN}"}
        ask = await stack.enter_async_context(client(url, additional_headers=bearer))
        await ask("reset")
    async with stack:  # the command was stopped in the midst of an episode
        assert await daemon.sessions() == []
