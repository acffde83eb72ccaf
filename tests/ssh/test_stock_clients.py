import asyncio
import contextlib
import os
import random
import shlex
import socket
import stat
import subprocess
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

import capd
from tests.support import descendants, eventually

BLOB = random.Random(0).randbytes(6 << 20)


@pytest.fixture
async def e(s):
    async with s.as_agent().forward("ssh") as endpoint:
        yield endpoint


def option(e, name):
    return next(word for word in e.command if word.startswith(f"{name}=")).partition("=")[2]


async def test_a_command_runs_in_the_sandbox_with_its_streams_apart(s, e, run):
    result = await run(*e.command, "pwd; cat >got; echo oops >&2; exit 7", input=b"a\xffb")
    assert (result.returncode, result.stdout, result.stderr) == (7, b"/workspace\n", b"oops\n")
    assert await s.files.read("got") == b"a\xffb"


async def test_a_caller_may_block_its_loop_on_the_client(e):
    assert subprocess.check_output([*e.command, "echo hi"], stdin=PIPE, timeout=100) == b"hi\n"


async def test_every_run_on_one_connection_has_all_its_output_and_its_status(e):
    from capd.harnesses.ssh.library import asyncssh

    async with asyncssh.connect(
        e.host,
        e.port,
        config=None,
        agent_path=None,
        client_keys=[option(e, "IdentityFile")],
        known_hosts=option(e, "UserKnownHostsFile"),
        host_key_alias=option(e, "HostKeyAlias"),
    ) as ssh:
        for _ in range(50):
            result = await ssh.run("seq 20000; exit 3")
            assert (len(result.stdout), result.exit_status) == (108_894, 3)


async def test_a_reader_that_stalls_loses_nothing(e):
    ssh = await asyncio.create_subprocess_exec(*e.command, "head -c 30M /dev/zero", stdout=PIPE)
    await ssh.stdout.readexactly(1)
    await asyncio.sleep(3)
    assert len(await ssh.stdout.read()) == (30 << 20) - 1
    assert await ssh.wait() == 0


async def test_a_terminal_is_a_pty(e, run):
    result = await run("ssh", "-tt", *e.command[1:], input=b"tty; stty size; exit 4\n")
    assert result.returncode == 4
    assert b"/dev/pts/" in result.stdout
    assert b"24 80" in result.stdout


@pytest.mark.parametrize("protocol", [[], ["-O"]], ids=["sftp", "legacy"])
async def test_scp_copies_both_ways(s, e, run, tmp_path, protocol):
    _, *options, host = e.command
    (tmp_path / "blob").write_bytes(BLOB)
    for pair in ([tmp_path / "blob", f"{host}:"], [f"{host}:blob", tmp_path / "back"]):
        result = await run("scp", *protocol, *options, *pair)
        assert (result.returncode, result.stderr) == (0, b"")
    assert await s.files.read("blob") == (tmp_path / "back").read_bytes() == BLOB


async def test_sftp_works_and_its_files_are_named_in_the_trace(s, e, run, tmp_path):
    (tmp_path / "a").write_text("text")
    batch = f"mkdir d\nput {tmp_path}/a d/a\nrename d/a d/b\nchmod 700 d/b\nget d/b {tmp_path}\n"
    result = await run("sftp", "-b", "-", *e.command[1:], input=batch.encode())
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "b").read_text() == "text"
    assert (await s.files.stat("d/b")).mode == 0o700
    (call,) = [event async for event in s.trace() if event.method == "capd.v1.Shell.Exec"]
    assert b'open "/workspace/d/a"' in b"".join(r.get("stderr", b"") for r in call.responses)


async def test_rsync_copies_a_tree_both_ways_whoever_owns_it(s, e, run, tmp_path):
    *ssh, host = e.command
    tree = tmp_path / "tree"
    (tree / "a b").mkdir(parents=True)
    (tree / "a b" / "blob").write_bytes(BLOB)
    (tree / "link").symlink_to("a b/blob")
    if os.getuid() == 0:
        os.chown(tree / "a b" / "blob", 1234, 1234)
    for pair in ([f"{tree}/", f"{host}:copy"], [f"{host}:copy/", tmp_path / "back"]):
        result = await run("rsync", "-a", "-e", shlex.join(ssh), *pair)
        assert (result.returncode, result.stderr) == (0, b"")
    assert await s.files.read("copy/link") == (tmp_path / "back" / "link").read_bytes() == BLOB


async def test_ports_are_forwarded_into_the_session_and_nowhere_else(s, e, run):
    await s.files.write("index.html", "inside")
    await s.shell.spawn("python3 -m http.server 8000 -b 127.0.0.1")

    async def fetch(address):
        return await run("ssh", "-W", address, *e.command[1:], input=b"GET / HTTP/1.0\r\n\r\n")

    async def served():
        return (await fetch("localhost:8000")).stdout.endswith(b"inside")

    await eventually(served)
    with socket.create_server(("127.0.0.1", 0)) as outside:
        outside.setblocking(False)
        assert (await fetch(f"127.0.0.1:{outside.getsockname()[1]}")).stdout == b""
        with pytest.raises(BlockingIOError):
            outside.accept()
    assert (await fetch("elsewhere.invalid:8000")).returncode == 255
    reverse = ["-o", "ExitOnForwardFailure=yes", "-R", "9000:localhost:9"]
    assert b"forwarding failed" in (await run("ssh", *reverse, *e.command[1:], "true")).stderr


async def test_keys_belong_to_one_session_and_role_and_are_removed(daemon, s, run):
    async with s.forward("ssh") as e, daemon.session() as other:
        key = Path(option(e, "IdentityFile"))
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        assert stat.S_IMODE(key.parent.stat().st_mode) == 0o700
        for stranger in (other, s.as_agent()):
            async with stranger.forward("ssh") as theirs:
                for name, complaint in (("IdentityFile", b"denied"), ("Port", b"Host key")):
                    swapped = [
                        w.replace(f"{name}={option(e, name)}", f"{name}={option(theirs, name)}")
                        for w in e.command
                    ]
                    result = await run(*swapped, "true")
                    assert result.returncode == 255
                    assert complaint in result.stderr
    assert not key.parent.exists()


async def test_commands_are_the_agents_steps_and_are_traced(s, e, run):
    await s.start("leave", max_steps=2)
    for _ in range(2):
        assert (await run(*e.command, "cat >out", input=b"hello\n" * 50_000)).returncode == 0
    refused = await run(*e.command, "touch more")
    assert refused.returncode == 255
    assert b"max_steps" in refused.stderr
    calls = [event async for event in s.trace() if event.method == "capd.v1.Shell.Exec"]
    assert {call.role for call in calls} == {"agent"}
    assert calls[0].requests[0]["start"]["command"]["script"] == "cat >out"


async def test_each_line_at_a_terminal_is_a_step(s, e):
    await s.start("leave", max_steps=2)
    argv = ["ssh", "-tt", *e.command[1:]]
    ssh = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    ssh.stdin.write(b"echo $((6 * 7))x\n")
    await ssh.stdout.readuntil(b"42x")
    ssh.stdin.write(b"touch more\n")
    assert b"max_steps" in await ssh.stderr.read()
    await ssh.wait()
    assert not await s.files.exists("more")


async def test_grading_ends_the_connection_and_its_command(s, e, run):
    await s.start("leave")
    script = "echo hello >out; echo up; exec sleep 600"
    ssh = await asyncio.create_subprocess_exec(*e.command, script, stdin=PIPE, stdout=PIPE)
    await ssh.stdout.readline()
    assert (await s.grade()).reward == 1
    assert await ssh.wait() != 0
    assert (await s.shell.run("pgrep sleep")).exit_code == 1
    assert (await run(*e.command, "true")).returncode == 255


async def test_a_client_that_goes_away_hangs_its_command_up(s, e):
    script = "echo up; exec sleep 600"
    ssh = await asyncio.create_subprocess_exec(*e.command, script, stdin=PIPE, stdout=PIPE)
    await ssh.stdout.readline()
    ssh.kill()
    await ssh.wait()

    async def gone():
        return (await s.shell.run("pgrep sleep")).exit_code == 1

    await eventually(gone)


async def test_the_server_is_apart_from_the_daemon_and_comes_back_after_it_dies(daemon, e, run):
    def has_ssh(process):
        with contextlib.suppress(psutil.Error):
            return any("cryptography" in area.path for area in process.memory_maps())

    assert not has_ssh(psutil.Process(daemon.pid))
    (server,) = filter(has_ssh, descendants(daemon.pid))
    server.kill()
    await eventually(lambda: not server.is_running())  # reaped, so its last thread has gone
    assert (await run(*e.command, "echo back")).stdout == b"back\n"


async def test_ssh_needs_a_shell_that_the_task_grants(s):
    await s.start("think")
    with pytest.raises(capd.NotFound, match="needs a shell"):
        await s.as_agent().forward("ssh")
