"""MCP in both directions, with the official library at the far end."""

import asyncio
import base64
import http.client
import json
import os
import socket
import sys
import zlib
from pathlib import Path
from subprocess import PIPE
from urllib.parse import urlsplit

import pytest
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel

import capd
from tests.support import CAPD, eventually, write_env

KEY = "key-0123456789"
ENV = """
import capd
from capd.capabilities import Mcp, Shell

env = capd.Environment(
    "mcp",
    [
        Shell(),
        Mcp({url!r}, headers={{"X-Key": "${{KEY}}"}}, name="remote"),
        Mcp(command=["python3", "-c", {script!r}], timeout=3, name="local"),
    ],
    secrets={{"KEY": {key!r}}},
)


@env.task(capabilities=["shell"])
class Write(capd.Task):
    async def setup(self, s):
        return "Write out."

    async def grade(self, s, answer):
        return await s.files.exists("out")


@env.task(capabilities=["local"])
class Count(Write):
    async def grade(self, s, answer):
        return (await s["local"].call("count")).text == "2 /workspace"
"""


def png(size):
    """A whole PNG file of about that many bytes, as far as its header and its end go."""
    header = b"IHDR" + (1).to_bytes(4) * 2 + bytes([8, 2, 0, 0, 0])
    start = b"\x89PNG\r\n\x1a\n" + (13).to_bytes(4) + header + zlib.crc32(header).to_bytes(4)
    return start + bytes(size) + b"IEND\xaeB`\x82"


class Box(BaseModel):
    size: int


@pytest.fixture(scope="module")
async def remote():
    server = MCPServer("remote", log_level="CRITICAL")

    @server.tool()
    def pack(box: Box) -> str:
        """Packs a box."""
        return f"packed {box.size}"

    @server.tool()
    def whoami(context: Context) -> str:
        key = context.request_context.request.headers["x-key"]
        return f"{key == KEY} {key}"

    @server.tool()
    def picture() -> Image:
        return Image(data=png(2 << 20), format="png")

    app = server.streamable_http_app()

    async def unless_down(scope, receive, send):
        if scope["type"] == "http" and web.down:
            await send({"type": "http.response.start", "status": 503})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(unless_down, log_config=None, ws="none"))
        web.down, web.url = False, f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        serving = asyncio.create_task(web.serve([listener]))
        yield web
        web.should_exit = True
        await serving


@pytest.fixture(scope="module")
async def daemon(remote, serve):
    script = Path(__file__).with_name("stdio_server.py").read_text()
    return await serve(ENV.format(url=remote.url, script=script, key=KEY))


async def test_a_server_at_a_url_lends_its_tools_and_gets_its_secret(s):
    async with capd.harnesses.attach(s.as_agent(), "mcp:remote") as kit:
        (pack,) = [tool for tool in kit.tools if tool.name == "pack"]
        assert pack.schema["$defs"]["Box"]["required"] == ["size"]
        assert (await kit.call("pack", {"box": {"size": 3}})).text == "packed 3"
        assert (await kit.call("pack", {"box": "wrong"})).is_error
        assert (await kit.call("pack", {"box": "\ud800"})).is_error
        assert (await kit.call("whoami")).text == "True <secret>"
        assert (await kit.call("picture")).images[0].data == png(2 << 20)
    assert KEY not in repr([event async for event in s.trace()])


async def test_an_outage_of_a_server_at_a_url_is_raised(remote, s):
    await s["remote"].describe()
    remote.down = True
    try:
        for _ in ("on its connection", "on connecting again"):
            with pytest.raises(capd.Unavailable, match=r"'remote'.*503"):
                await s["remote"].call("whoami")
    finally:
        remote.down = False
    assert not (await s["remote"].call("whoami")).is_error


async def test_a_command_runs_in_each_session_and_a_grader_can_ask_it(daemon, s):
    await s.start("count")
    async with daemon.session() as other, capd.harnesses.attach(s.as_agent()) as kit:
        assert (await kit.call("count")).text == "1 /workspace"
        assert (await other["local"].call("count")).text == "1 /workspace"
    assert (await s.grade()).reward == 1


async def test_a_command_that_hangs_or_dies_gives_a_result_and_goes_on(s):
    assert "timed out after 3 s" in (await s["local"].call("hang")).text
    assert (await s["local"].call("count")).text == "1 /workspace"
    result = await s["local"].call("die")
    assert result.is_error
    assert "last words" in result.text
    assert (await s["local"].call("count")).text == "1 /workspace"


async def test_a_server_that_cannot_be_used_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"
        source = f"""
            import capd
            from capd.capabilities import Mcp
            env = capd.Environment("x", [Mcp({url!r}), Mcp(command="no-such-server", name="b")])
        """
        async with capd.launch(write_env(tmp_path, source)) as daemon, daemon.session() as s:
            results = await asyncio.gather(
                s["mcp"].describe(), s["b"].describe(), return_exceptions=True
            )
    assert [type(result) for result in results] == [capd.Unavailable] * 2
    assert "'mcp' cannot be used" in str(results[0])
    assert "no-such-server: command not found" in str(results[1])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_lists_and_calls_a_sessions_tools(s, mode):
    await s.files.write("big.png", png(2 << 20))
    await s.start("write", max_steps=3)
    async with s.as_agent().forward("mcp") as e, Client(e.url, mode=mode) as client:
        assert "bash" in [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("bash", {"command": "pwd | tee out"})
        assert (result.content[0].text, result.is_error) == ("/workspace\n", False)
        image = (await client.call_tool("read", {"path": "big.png"})).content[1]
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", png(2 << 20))
        assert (await client.call_tool("remote_pack", {})).is_error
        result = await client.call_tool("bash", {"command": "true"})
        assert result.is_error
        assert "max_steps" in result.content[0].text
    assert (await s.grade()).reward == 1
    calls = [event async for event in s.trace() if event.method == "capd.v1.Harness.CallTool"]
    assert [call.role for call in calls] == ["agent"] * 4


async def test_only_a_program_that_has_the_url_can_call_and_only_until_grading(s):
    def post(path, **headers):
        call = {"name": "bash", "arguments": {"command": "echo >>out"}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        headers |= {"Content-Type": "application/json", "Accept": "application/json"}
        connection = http.client.HTTPConnection(e.host, e.port, timeout=60)
        try:
            connection.request("POST", path, json.dumps(body), headers)
            return connection.getresponse().status
        finally:
            connection.close()

    await s.start("write")
    async with s.as_agent().forward("mcp") as e:
        path = urlsplit(e.url).path
        for origin in ("http://page.invalid", "http://localhost:3000", "null"):
            assert await asyncio.to_thread(post, path, Origin=origin) == 403
        assert await asyncio.to_thread(post, path, Host=f"page.invalid:{e.port}") == 421
        assert await asyncio.to_thread(post, "/mcp") == 404
        assert await asyncio.to_thread(post, path) == 200
        await s.grade()
        with pytest.raises(ConnectionError):
            await asyncio.to_thread(post, path)
    assert await s.files.read("out") == b"\n"


async def test_capd_mcp_serves_on_stdio_and_closes_its_session(daemon):
    args = [*CAPD[1:], "mcp", "--url", daemon.url, "--task", "write"]
    env = {"CAPD_TOKEN": daemon.token}
    async with Client(StdioServerParameters(command=sys.executable, args=args, env=env)) as client:
        result = await client.call_tool("bash", {"command": "echo hi"})
        assert result.content[0].text == "hi\n"
        assert len(await daemon.sessions()) == 1

    async def closed():
        return not await daemon.sessions()

    await eventually(closed)


async def test_capd_mcp_prints_a_url(daemon, s):
    argv = [*CAPD, "mcp", "--url", daemon.url, "--http", "--harness", "mcp:local"]
    env = {**os.environ, "CAPD_TOKEN": s.agent_token}
    holder = await asyncio.create_subprocess_exec(*argv, stdout=PIPE, env=env)
    try:
        async with Client((await holder.stdout.readline()).decode().strip()) as client:
            assert [t.name for t in (await client.list_tools()).tools] == ["count", "hang", "die"]
    finally:
        holder.terminate()
        await holder.wait()
