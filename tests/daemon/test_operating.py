"""Logs, metrics, `capd ps`, draining and versions."""

import asyncio
import fcntl
import json
import socket
import subprocess
import sys
import urllib.request

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

import capd
from capd.cli import main
from capd.protos import daemon_pb2
from tests.daemon.serving import served, variables
from tests.support import CAPD, descendants, eventually, living, run_cli, write_env

TOKEN, SECRET = "correct-horse-battery", "a-key-for-graders"
ENVIRONMENT = f"""
import logging, sys
import capd
from capd.capabilities import Shell

env = capd.Environment("operated", [Shell()], secrets={{"KEY": {SECRET!r}}})


@env.task(max_steps=9)
class Careless(capd.Task):
    async def setup(self, s):
        told = f"{{env.secrets['KEY']}} {{s.agent_token}} {TOKEN}"
        logging.getLogger("author").warning("careless: %s\\nsecond line", told)
        return str("prometheus_client" in sys.modules)

    async def grade(self, s, answer):
        return 1 / float(answer)
"""


@pytest.fixture
def path(tmp_path):
    return write_env(tmp_path, ENVIRONMENT)


@pytest.fixture(scope="module")
async def operated(tmp_path_factory):
    """A daemon that has played a good episode and a bad one, and has a third under way."""
    path = write_env(tmp_path_factory.mktemp("operated"), ENVIRONMENT)
    flags = ("--log-format", "json", "--log-level", "debug", "--metrics", "127.0.0.1:0")
    with served(path, *flags, CAPD_TOKEN=TOKEN) as server:
        async with capd.connect(server.url, token=TOKEN) as daemon:
            async with daemon.session() as good, daemon.session() as bad:
                for s in (good, bad):
                    await s.start("careless")
                await good.as_agent().shell.run(f"echo private-words {SECRET}")
                await good.grade("2")
                with pytest.raises(capd.TaskError):
                    await bad.grade("0")
            with pytest.raises(capd.Unauthenticated):
                await capd.connect(server.url, token="a-near-miss")
            async with daemon.session() as running:
                await running.start("careless")
                await running.as_agent().shell.run("true")
                yield server, daemon, good, running


async def test_the_log_follows_a_session_and_holds_no_secret(operated):
    server, _, good, running = operated
    await eventually(lambda: server.log(session=running.id, event="started"))
    story = server.log(session=good.id, level="info")
    assert [line["event"] for line in story] == ["opened", "started", "graded", "closed"]
    assert (story[2]["task"], story[2]["reward"], story[2]["steps"]) == ("careless", 0.5, 1)
    assert server.log(session=good.id, method="capd.v1.Shell.Run", role="agent", level="debug")
    assert server.log(event="grading_failed", error="TaskError")
    assert server.log(event="refused", error="Unauthenticated")
    assert server.log(message="careless: <secret> <token> <token>\nsecond line")
    text = server.log_file.read_text()
    for private in (TOKEN, SECRET, good.agent_token, "a-near-miss", "private-words"):
        assert private not in text


async def test_metrics_count_what_happened_under_bounded_labels(operated):
    server, daemon, _, running = operated
    with pytest.raises(capd.NotFound):
        await daemon._link.call("MadeUp", daemon_pb2.RenewRequest(), daemon_pb2.RenewResponse)
    with pytest.raises(capd.NotFound):
        await running.start("made_up")
    url = server.log(event="metrics")[0]["message"].split()[-1].rstrip(".")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        text = page.read().decode()
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    values = {(one.name, *sorted(one.labels.values())): one.value for one in samples}
    expected = {
        ("capd_sessions", "started"): 1,
        ("capd_episodes_total", "careless", "started"): 3,
        ("capd_episodes_total", "careless", "graded"): 1,
        ("capd_episodes_total", "careless", "grading_failed"): 1,
        ("capd_reward_sum", "careless"): 0.5,
        ("capd_call_seconds_count", "capd.v1.Shell.Run"): 2,
        ("capd_errors_total", "TaskError", "capd.v1.Session.Grade"): 1,
        ("capd_errors_total", "NotFound", "other"): 1,
    }
    assert {key: values.get(key) for key in expected} == expected
    assert values["capd_sessions_opened_total",] >= 3
    assert values["process_resident_memory_bytes",] > 1e6
    assert values["process_open_fds",] > 3
    assert not [word for word in ("MadeUp", "made_up", running.id) if word in text]


async def test_ps_lists_and_closes(operated, monkeypatch, capsys):
    server, daemon, _, running = operated
    monkeypatch.setenv("CAPD_TOKEN", TOKEN)

    async def ps(*flags):
        status = await asyncio.to_thread(main, ["ps", "--url", server.url, *flags])
        return status, "".join(capsys.readouterr())

    idle = await daemon.session()
    heading, first, second = (line.split() for line in (await ps())[1].splitlines())
    assert heading == ["SESSION", "TASK", "STATE", "AGE", "STEPS"]
    assert (first[:3], first[4]) == ([running.id, "careless", "started"], "1/9")
    assert second[:3] == [idle.id, "-", "open"]
    status, told = await ps("--close", idle.id, "zz")
    assert (status, "no open session 'zz'" in told) == (2, True)
    assert await ps("--close", idle.id[:10]) == (0, f"Closed {idle.id}\n")
    (row,) = json.loads((await ps("--json"))[1])
    assert (row["id"], row["steps"], row["age"] > 0) == (running.id, 1, True)


async def test_a_log_that_nobody_reads_does_not_stop_the_daemon(path):
    command = [*CAPD, "serve", path, "--listen", "127.0.0.1:0", "--log-level", "debug"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=variables(CAPD_TOKEN=TOKEN), **pipes) as server:
        try:
            fcntl.fcntl(server.stderr, fcntl.F_SETPIPE_SZ, 4096)
            url = server.stdout.readline().decode().split(" at ")[1].split()[0]
            async with capd.connect(url, token=TOKEN) as daemon:
                for _ in range(100):
                    assert await daemon.sessions() == []
        finally:
            server.terminate()
        assert server.wait(60) == 0


def test_bad_flags_are_named(path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run_cli("serve", path, "--listen", "127.0.0.1:0", "--metrics", address)
    assert (result.returncode, "another with --metrics" in result.stderr) == (2, True)


def test_metrics_without_their_extra_give_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    monkeypatch.delitem(sys.modules, "capd.daemon.metrics", raising=False)
    with pytest.raises(capd.Unsupported, match=r"capd\[metrics\]"):
        import capd.daemon.metrics as _  # noqa: F401


async def until_draining(server):
    async with grpc.aio.insecure_channel(server.url.removeprefix("grpc://")) as channel:
        changes = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert (await changes.read()).status == health_pb2.HealthCheckResponse.SERVING
        server.process.terminate()
        assert (await changes.read()).status == health_pb2.HealthCheckResponse.NOT_SERVING


async def test_a_draining_daemon_lets_an_episode_finish_and_then_exits(path):
    with served(path, "--drain", "600", CAPD_TOKEN=TOKEN) as server:
        async with capd.connect(server.url, token=TOKEN) as daemon, daemon.session() as s:
            assert await s.start("careless") == "False"
            await until_draining(server)
            with pytest.raises(capd.Draining, match="opens no more sessions"):
                await daemon.session()
            with pytest.raises(capd.Draining):
                await s.fork()
            async with capd.connect(server.url, token=s.agent_token) as agents:
                assert (await (await agents.attach()).shell.run("echo on")).stdout == "on\n"
            async with s.clean_room() as room:
                await room.shell.run("true")
            assert (await s.grade("1")).reward == 1
        assert await asyncio.to_thread(server.process.wait, 60) == 0
    lines = server.log_file.read_text().splitlines()
    assert lines[0].endswith(" careless: <secret> <token> <token>")
    assert lines[1] == "    second line"
    assert "warning Draining: 1 open" in lines[2]


async def test_an_eval_keeps_the_episode_that_a_drain_found_running(path, tmp_path):
    async def agent(session, prompt):
        await until_draining(server)
        await session.shell.run("true")
        return "1"

    with served(path, "--drain", "600", CAPD_TOKEN=TOKEN) as server:
        options = {"token": TOKEN, "group": 2, "parallel": 1, "out": tmp_path / "run"}
        with pytest.raises(capd.Unavailable):
            await capd.evals.run(server.url, agent, **options)
    (line,) = (tmp_path / "run" / "episodes.jsonl").read_text().splitlines()
    assert json.loads(line)["reward"] == 1


@pytest.mark.parametrize("flags", [(), ("--drain", "600")], ids=["default", "second signal"])
async def test_a_session_that_stays_open_is_ended(path, flags):
    with served(path, *flags, CAPD_TOKEN=TOKEN) as server:
        async with capd.connect(server.url, token=TOKEN) as daemon, daemon.session() as s:
            running = asyncio.create_task(s.shell.run("sleep 600 & touch begun; sleep 600"))
            await eventually(lambda: s.files.exists("begun"))
            family = descendants(server.process.pid)
            await until_draining(server)
            if flags:
                server.process.terminate()
            with pytest.raises(capd.SessionClosed, match="daemon was stopped"):
                await running
            assert await asyncio.to_thread(server.process.wait, 60) == 0
            assert not living(family)
            await s.detach()


@pytest.mark.parametrize(
    ("hello", "told"),
    [
        ({"wire": 7, "oldest_wire": 1, "version": "1.9.3"}, None),
        ({"wire": 7, "oldest_wire": 7, "version": "9.0.0"}, "the client to 9.0.0"),
        ({}, "too old for this client.*Upgrade the daemon"),
        (None, "does not serve capd.v1"),
    ],
)
async def test_versions_are_checked_on_connecting(hello, told):
    async def calls(requests, context):
        async for _ in requests:
            response = daemon_pb2.RenewResponse(**hello).SerializeToString()
            yield daemon_pb2.Reply(response=response).SerializeToString()

    server = grpc.aio.server()
    methods = {} if hello is None else {"Calls": grpc.stream_stream_rpc_method_handler(calls)}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("capd.v1.Daemon", methods)]
    )
    url = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    try:
        if told:
            with pytest.raises(capd.Unsupported, match=told):
                await capd.connect(url, token="any")
        else:
            async with capd.connect(url, token="any") as daemon:
                assert daemon.url == f"grpc://{url}"
    finally:
        await server.stop(None)
