"""When an app starts, and what the controller and the agent can do with it."""

import asyncio

import pytest

import capd
from tests.apps.tally import ENV, SERVER, get
from tests.sandbox.hosts import KINDS, Host, commands, fails, output
from tests.support import descendants, eventually, living


def servers(daemon):
    return [p for p in living(descendants(daemon.pid)) if p.cmdline()[-1:] == ["server.py"]]


async def test_every_session_has_its_own_app_on_the_same_port_from_its_first_call(daemon):
    async with daemon.session() as a, daemon.session() as b:
        assert sorted(await asyncio.gather(get(a, "/add"), get(a, "/add"))) == ["1", "2"]
        assert await get(b) == "0"
        started = servers(daemon)
        assert len(started) == 2
    assert not living(started)


async def test_a_tunnel_waits_for_the_app(daemon):
    async with daemon.session() as s, s.as_agent().forward(8000) as endpoint:
        reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        assert (await reader.read()).endswith(b"\r\n\r\n0")
        writer.close()


async def test_an_app_costs_nothing_until_it_is_needed(daemon):
    async with daemon.session() as idle, daemon.session() as without:
        await idle.start("from_answer")
        assert (await idle.grade("0")).reward == 1
        await without.start("without_app")
        assert await get(without) is None
        assert not servers(daemon)


async def test_a_clean_room_has_a_fresh_app_only_if_it_is_asked_for(daemon):
    async with daemon.session() as s:
        assert await get(s, "/add") == "1"
        async with s.clean_room() as room:
            assert await get(room) is None
            await room.app.ready()
            assert await get(room) == "0"


async def test_the_controller_seeds_reads_and_restarts_it(daemon, tmp_path):
    async with daemon.session() as s:
        await s.app.files.write("tally", "41")
        assert await get(s, "/add") == "42"
        assert (await s.app.run("cat tally; echo $FLAVOUR")).stdout == "42plain\n"
        assert [entry.name for entry in await s.app.files.list()] == ["server.py", "tally"]
        await s.app.files.write("large", large := bytes(range(256)) * 9000)
        assert await s.app.files.read("large") == large
        await s.app.files.download(".", tmp_path / "copy")
        assert (tmp_path / "copy/tally").read_text() == "42"
        (before,) = servers(daemon)
        await asyncio.gather(s.app.restart(), s.app.restart())
        assert not living([before])
        assert await get(s) == "42"
        logs = await s.app.logs()
        assert logs.count("serving plain\n") == 3
        assert "GET /add" in logs


async def test_an_agent_has_none_of_the_controllers_calls(daemon):
    async with daemon.session() as s:
        app = s.as_agent().app
        calls = (app.ready, app.restart, app.logs, app.files.list)
        for call in (*calls, lambda: app.run("true"), lambda: app.files.write("tally", "7")):
            with pytest.raises(capd.PermissionDenied):
                await call()


async def test_an_agent_that_wrecks_its_own_sandbox_leaves_the_app_serving(daemon):
    async with daemon.session() as s:
        await s.start("from_port")
        agent = s.as_agent()
        assert await get(agent, "/add") == "7"
        await agent.shell.run("rm -f /usr/bin/tail /usr/bin/python3; kill -9 -1")
        await agent.shell.spawn("for _ in {1..50}; do sleep 60 & done; wait")

        async def is_full():
            return (await agent.shell.run("(true)", timeout=0.5)).exit_code != 0

        await eventually(is_full)
        assert (await s.grade()).reward == 1


async def test_apps_start_in_order_and_wait_for_their_checks(serve):
    daemon = await serve("""
        import capd
        from capd.capabilities import App, Shell

        serve = "python3 -m http.server $PORT & sleep 0.3; echo $PORT > $PORT; wait"
        env = capd.Environment("chain", [
            Shell(),
            App(serve, port=81, ready_path="/81", shared=True, name="first"),
            App("cp 81 copy; exec sleep 600", ready_command="test -s copy", shared=True),
        ])
    """)
    async with daemon.session() as s:
        assert await s.files.read("copy") == b"81\n"
        await s.files.write("from_agent", "hello")
        assert (await s["first"].run("cat from_agent")).stdout == "hello"


@pytest.mark.parametrize("kind", KINDS)
async def test_only_the_port_and_a_shared_workspace_join_an_app_to_the_agent(kind):
    shared = 'App("sleep 601", ready_command="true", shared=True, name="beside"), app]'
    with Host(kind) as host:
        host.plant(
            "opt/env/env.py", ENV.replace("app]", shared).replace("Shell()", "Shell('seed')")
        )
        host.plant("opt/env/web/server.py", SERVER, 0o600)
        source = host.plant("opt/env/web/tally", "0")
        async with host.daemon() as daemon, daemon.session() as s:
            assert await get(s, "/add") == "1"
            assert not [line for line in await commands(s) if "server.py" in line or "601" in line]
            await s.app.run("touch /tmp/tally")
            assert await fails(s, "ls tally || ls /tmp/tally || ls /opt/env/web")
            await s.beside.run("echo more >> notes.txt")
            assert await output(s, "cat notes.txt") == "notes\nmore\n"
        assert source.read_text() == "0"


async def test_an_unisolated_app_has_its_own_folder_and_ends_with_the_session(serve):
    source = """
        import capd
        from capd.capabilities import App, Shell

        env = capd.Environment("open", [
            Shell(),
            App("touch private; exec sleep 602", ready_command="ls private", files="."),
            App("touch common; exec sleep 602", ready_command="ls common", shared=True, name="b"),
        ])
    """
    daemon = await serve(source, unisolated=True)
    async with daemon.session() as s:
        assert await output(s, "ls") == "common\n"
        assert await s["app"].files.exists("env.py")
        sleepers = [p for p in living(descendants(daemon.pid)) if p.name() == "sleep"]
        assert len(sleepers) == 2
    assert not living(sleepers)
