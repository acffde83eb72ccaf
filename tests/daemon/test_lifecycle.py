import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import capd
from tests.daemon.relay import Relay
from tests.support import descendants, eventually, living, run_cli, write_env


@pytest.fixture
def path(environment, tmp_path):
    (tmp_path / "env").mkdir()
    return write_env(tmp_path / "env", environment)


@pytest.fixture
def temp(tmp_path, monkeypatch):
    """The temporary folder of the daemons that the test launches."""
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    return tmp_path / "temp"


def sleepers(daemon):
    return [process for process in living(descendants(daemon.pid)) if process.name() == "sleep"]


async def busy_session(daemon):
    s = await daemon.session()
    await s.start("count_lines")
    await s.shell.run("setsid sleep 600 &")
    await eventually(lambda: sleepers(daemon))
    return s


async def test_a_full_daemon_refuses_at_once_and_recovers(path):
    async with capd.launch(path, max_sessions=1) as daemon:
        async with daemon.session() as s:
            with pytest.raises(capd.DaemonFull, match="limit of 1 session"):
                await daemon.session()
            async with s.clean_room() as room:
                assert (await room.shell.run("true")).exit_code == 0
        async with daemon.session():
            pass
        with pytest.raises(capd.SessionClosed, match="was closed"):
            await s.shell.run("true")


async def test_an_abandoned_session_ends_with_its_lease(path):
    async with capd.launch(path, max_sessions=1, lease=3) as daemon, Relay(daemon.url) as relay:
        async with capd.connect(relay.url, token=daemon.token) as far:
            abandoned = await far.session()
            await abandoned.shell.run("sleep 600 &")
            left = await eventually(lambda: sleepers(daemon))
            relay.stall()

            async def is_replaced():
                with contextlib.suppress(capd.DaemonFull):
                    return await daemon.session()

            await eventually(is_replaced)
            assert not living(left)
        with pytest.raises(capd.SessionClosed, match="lease of 3 s ran out"):
            await daemon.attach(abandoned.id)


async def test_a_caller_that_blocks_keeps_its_sessions(daemon):
    async with daemon.session(lease=2) as s:
        time.sleep(4.5)
        assert (await s.shell.run("echo here")).stdout == "here\n"


async def test_a_cut_connection_never_runs_a_command_twice(daemon, s):
    async with Relay(daemon.url) as relay, capd.connect(relay.url, token=daemon.token) as far:
        same = await far.attach(s.id)
        command = "echo x >> log; until [ -e go ]; do sleep 0.05; done; echo done"
        running = asyncio.create_task(same.shell.run(command))
        await eventually(lambda: s.files.exists("log"))
        relay.cut()
        await asyncio.sleep(3.5)  # each drop gets the whole time to reconnect
        relay.cut()
        await s.files.write("go", "")
        assert (await running).stdout == "done\n"
        relay.cut()
        assert await same.files.read("log") == b"x\n"


async def test_a_cancelled_call_stops_its_command(daemon, s):
    running = asyncio.create_task(s.shell.run("sleep 600"))
    left = await eventually(lambda: sleepers(daemon))
    running.cancel()
    await eventually(lambda: not living(left))


async def test_a_second_daemon_does_not_share_the_address(daemon, s, path, tmp_path):
    result = run_cli("serve", path, "--listen", daemon.url)
    assert result.returncode == 2
    assert "port is in use" in result.stderr
    assert (await s.shell.run("echo first")).stdout == "first\n"

    async with capd.launch(path, listen=f"unix:{tmp_path}/s") as first:
        with pytest.raises(capd.Unavailable, match="socket is in use"):
            await capd.launch(path, listen=first.url)
        async with capd.connect(first.url, token=first.token) as again:
            assert (await again.manifest()).name == "tests"


async def test_sigterm_closes_every_session_and_leaves_nothing(path, temp):
    async with capd.launch(path) as daemon:
        s = await busy_session(daemon)
        running = asyncio.create_task(s.shell.run("touch begun; sleep 600"))
        await eventually(lambda: s.files.exists("begun"))
        family = descendants(daemon.pid)
        os.kill(daemon.pid, signal.SIGTERM)
        with pytest.raises(capd.SessionClosed, match="daemon was stopped"):
            await running
        await eventually(lambda: not living([psutil.Process(daemon.pid)]), timeout=10)
        assert not living(family)
        with pytest.raises(capd.Unavailable, match="exited with status 0"):
            await s.shell.run("true")
    assert not list(temp.iterdir())
    socket.create_server(("127.0.0.1", int(daemon.url.rpartition(":")[2]))).close()


async def test_after_sigkill_no_process_or_folder_survives(path, temp):
    async with capd.launch(path) as daemon:
        s = await busy_session(daemon)
        family, folders = descendants(daemon.pid), list(temp.iterdir())
        running = asyncio.create_task(s.shell.run("sleep 600"))
        os.kill(daemon.pid, signal.SIGKILL)
        with pytest.raises(capd.Unavailable, match="killed by SIGKILL"):
            await running
        await eventually(lambda: not living(family))
    assert folders
    assert not any(folder.exists() for folder in folders)


async def test_the_next_start_clears_what_a_daemon_killed_with_its_helpers_left(path, temp):
    async with capd.launch(path) as daemon:
        await busy_session(daemon)
        folders, helpers = list(temp.iterdir()), psutil.Process(daemon.pid).children()
        os.kill(daemon.pid, signal.SIGSTOP)
        for helper in helpers:
            helper.kill()
        os.kill(daemon.pid, signal.SIGKILL)
    assert folders
    assert all(folder.exists() for folder in folders)
    (temp / "capd-daemon-notes").mkdir()
    async with capd.launch(path):
        assert not any(folder.exists() for folder in folders)
    assert (temp / "capd-daemon-notes").exists()


async def test_a_launched_daemon_ends_with_its_killed_caller(path):
    program = "import capd, sys; print(capd.sync.launch(sys.argv[1]).pid, flush=True); input()"
    command = [sys.executable, "-c", program, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        daemon = psutil.Process(int(caller.stdout.readline()))
        caller.kill()
        await eventually(lambda: not living([daemon]))


async def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(capd.Unavailable, match=address):
            await capd.connect(address, token="any")


@pytest.mark.full
async def test_a_frozen_daemon_is_reported_even_to_a_call_with_no_deadline(path):
    async with capd.launch(path) as daemon:
        s = await daemon.session()
        os.kill(daemon.pid, signal.SIGSTOP)
        try:
            with pytest.raises(capd.Unavailable, match="cannot be reached"):
                await s.start("count_lines")
        finally:
            os.kill(daemon.pid, signal.SIGCONT)


async def test_a_long_call_of_the_launchers_acts_once(s):
    result = await s.shell.run("echo x >> log; sleep 11; cat log")
    assert result.stdout == "x\n"
