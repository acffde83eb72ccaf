import asyncio
import os
import socket
from subprocess import DEVNULL, PIPE

import pytest

import capd
from capd.harnesses.ssh import connect
from capd.harnesses.ssh.library import asyncssh
from tests.support import CAPD, eventually, run_cli

CALLS = [
    ("bash", {"command": "mkdir d; cd d; export A=1; b='x y'; f() { echo f; }; umask 027"}),
    ("bash", {"command": 'echo "${PWD##*/} $A $b"; f; umask; printf no-newline >&2'}),
    ("bash", {"command": "cat >n.txt <<'END'\ncost $5\nEND"}),
    ("bash", {"command": "sleep 30 & echo up; false"}),
    ("bash", {"command": "printf 'a\\377b'; cat; unset HOME"}),
    ("bash", {"command": "echo ${HOME-unset}; echo begun; sleep 60", "timeout": 0.8}),
    ("read", {"path": "d/n.txt"}),
    ("write", {"path": "new/it's a $(file)", "content": "red\ngreen"}),
    ("edit", {"path": "new/it's a $(file)", "insert_line": 2, "new_string": "blue"}),
    ("edit", {"path": "new/it's a $(file)", "old_string": "e", "new_string": "E"}),
    ("write", {"path": "-big", "content": "line\n" * 300_000}),
    ("read", {"path": "/workspace/-big", "offset": 299_999}),
    ("read", {"path": "."}),
    ("read", {"path": "missing"}),
    ("glob", {"pattern": "*.txt"}),
    ("grep", {"pattern": "gre+n"}),
]


@pytest.fixture
async def host(tmp_path):
    """A plain SSH server on loopback, which runs commands in a scratch folder."""

    async def handle(process):
        child = await asyncio.create_subprocess_shell(
            process.command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=tmp_path
        )
        stdout, stderr = await child.communicate(await process.stdin.read())
        process.stdout.write(stdout)
        process.stderr.write(stderr)
        process.exit(await child.wait())

    key, host_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    async with asyncssh.listen(
        "127.0.0.1",
        0,
        server_host_keys=[host_key],
        authorized_client_keys=asyncssh.import_authorized_keys(key.export_public_key().decode()),
        process_factory=handle,
        encoding=None,
        gss_host=None,
    ) as server:
        yield {
            "port": server.get_port(),
            "config": None,
            "agent_path": None,
            "client_keys": [key],
            "known_hosts": ([host_key.convert_to_public()], [], []),
        }


async def test_the_tools_give_over_ssh_what_they_give_in_the_daemon(daemon, s):
    async with (
        daemon.session() as other,
        capd.harnesses.attach(s.as_agent(), "ssh") as ssh,
        capd.harnesses.attach(other.as_agent(), "shell") as shell,
    ):
        assert ssh.specs("chat") == shell.specs("chat")
        for name, args in CALLS:
            theirs, ours = await asyncio.gather(ssh.call(name, args), shell.call(name, args))
            assert theirs == ours, args
        assert await s.files.read("new/it's a $(file)") == b"red\ngreen\nblue"
        assert (await s.shell.run("pgrep -cf '^sleep (30|60)$'")).stdout == "1\n"
        assert "exit code 7" in (await ssh.call("bash", {"command": "exit 7"})).text
        assert "truncated" in (await ssh.call("bash", {"command": "seq 900000"})).text
    assert "capd.v1.Shell.Exec" in {event.method async for event in s.trace()}


async def test_the_end_of_the_agents_turn_is_raised(s):
    await s.start("leave", max_steps=1)
    async with capd.harnesses.attach(s.as_agent(), "ssh") as kit:
        await kit.call("bash", {"command": "echo hello >out"})
        with pytest.raises(capd.OutOfSteps):
            await kit.call("read", {"path": "out"})
        assert (await s.grade()).reward == 1
        with pytest.raises(capd.PermissionDenied):
            await kit.call("bash", {"command": "true"})


async def test_the_tools_work_on_a_host_that_is_not_a_session(host, tmp_path):
    async with connect("someone@127.0.0.1", folder=str(tmp_path), **host) as kit:
        await kit.call("write", {"path": "a/b.txt", "content": "one\n"})
        await kit.call("edit", {"path": "a/b.txt", "old_string": "one", "new_string": "two"})
        await kit.call("bash", {"command": "cd a"})
        assert (await kit.call("bash", {"command": "cat b.txt"})).text == "two\n"
    assert (tmp_path / "a" / "b.txt").read_text() == "two\n"


async def test_a_host_that_cannot_be_used_is_named(host):
    with pytest.raises(capd.Unauthenticated, match="Logging in to"):
        await connect("127.0.0.1", **{**host, "known_hosts": ([], [], [])})
    with pytest.raises(capd.InvalidArgument, match="nowhere"):
        await connect("127.0.0.1", folder="nowhere", **host)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(capd.Unavailable):
            await connect("127.0.0.1", **{**host, "port": closed.getsockname()[1]})


async def test_capd_ssh_runs_a_command_with_an_agents_token(daemon, s):
    env = {**os.environ, "CAPD_TOKEN": s.agent_token}
    argv = ["ssh", "--url", daemon.url, "--", "touch made; exit 5"]
    assert (await asyncio.to_thread(run_cli, *argv, env=env, stdin=DEVNULL)).returncode == 5
    assert await s.files.exists("made")


async def test_capd_ssh_prints_a_config_that_lasts_until_it_is_stopped(daemon, s, run, tmp_path):
    (temporary := tmp_path / "100% spaced").mkdir()
    env = {**os.environ, "CAPD_TOKEN": daemon.token, "TMPDIR": str(temporary)}
    argv = [*CAPD, "ssh", "--url", daemon.url, "--session", s.id, "--config"]
    holder = await asyncio.create_subprocess_exec(*argv, stdout=PIPE, env=env)
    (tmp_path / "config").write_bytes(await holder.stdout.readuntil(b"\n\n"))
    result = await run("ssh", "-F", tmp_path / "config", f"capd-{s.id}", "pwd")
    holder.terminate()
    await holder.wait()
    assert result.stdout == b"/workspace\n", result.stderr
    await eventually(lambda: not any(temporary.iterdir()))


async def test_a_command_line_agent_gets_its_prompt_as_data(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the run folders
    tasks = [{"task": "leave", "args": {"word": "it's $(touch x) \"; exit 9\n`y`"}}]

    async def play(line, **args):
        run = await capd.evals.run(daemon, f"command:{line}", tasks=tasks, agent_args=args)
        return run.episodes[0]

    assert (await play("cat >out")).reward == 1
    episode = await play('printf %s "$CAPD_PROMPT" >out; echo $A', env={"A": "said"})
    assert (episode.reward, episode.answer) == (1, "said")
    episode = await play("no-such-agent")
    assert episode.status == "error"
    assert "command not found" in episode.error
    assert (await play("cat >out; exit 1", grade_failures=True)).reward == 1
    assert (await play("kill -9 $$")).reward == 0
