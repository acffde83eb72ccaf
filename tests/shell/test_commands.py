"""What holds for a command, whether it runs by itself, in a terminal, or through the bash tool."""

import asyncio
import contextlib
import os
import re
from pathlib import Path

import pytest

import capd
from tests.support import eventually

MANY_COMMITS = r"""
git init -q -b main . && for n in $(seq 200); do
  printf 'commit refs/heads/main\ncommitter A <a@b> %d +0000\ndata 1\nx\n' $n
done | git fast-import --quiet
"""


@pytest.fixture(params=["run", "terminal"])
async def run(request, s):
    return s.shell.run if request.param == "run" else (await s.shell.terminal()).run


@pytest.fixture(params=["run", "terminal", "tool"])
async def say(request, s):
    """Gives a command's text and exit code, or "timeout" for the code."""
    if request.param == "tool":
        kit = await capd.harnesses.attach(s, "shell")

        async def through_tool(command, timeout=20):
            result = await kit.call("bash", {"command": command, "timeout": timeout})
            code = re.search(r"\[exit code (\d+)\]", result.text)
            status = "timeout" if "timed out" in result.text else int(code[1]) if code else 0
            assert result.is_error == (status != 0)
            return re.sub(r"(?m)^\[.*\]\n?", "", result.text), status

        return through_tool
    runner = s.shell if request.param == "run" else await s.shell.terminal()

    async def directly(command, timeout=20):
        result = await runner.run(command, timeout=timeout)
        return result.stdout, "timeout" if result.timed_out else result.exit_code

    return directly


async def test_a_heredoc_needs_no_final_newline(say):
    assert await say("cat > n.txt <<'END'\ncost $5\nEND") == ("", 0)
    assert await say("cat n.txt") == ("cost $5\n", 0)


async def test_output_need_not_be_utf8(say):
    assert await say(r"printf 'a\377b'") == ("a\ufffdb", 0)
    assert await say("echo ok") == ("ok\n", 0)


async def test_a_timeout_kills_the_whole_tree_and_keeps_the_output(say, running):
    command = "echo begun; (sleep 70; touch late) & setsid -f sleep 70; sleep 70; touch late"
    assert await say(command, timeout=1) == ("begun\n", "timeout")
    assert await running("sleep 70") == 0
    assert await say("ls") == ("", 0)


async def test_a_background_child_neither_delays_the_result_nor_dies_of_writing(say, until):
    child = "(until [ -e go ]; do sleep 0.01; done; seq 100000 && echo e >&2 && touch survived) &"
    assert await say(f"{child} echo up") == ("up\n", 0)
    assert await say("touch go") == ("", 0)
    await until("[ -e survived ]")
    assert await say("echo next") == ("next\n", 0)


async def test_exit_and_errexit_end_only_their_own_command(say):
    commands = ["touch kept; exit 7", "echo ok", "set -e; false; echo no", "echo ok", "ls"]
    results = [await say(command) for command in commands]
    assert results == [("", 7), ("ok\n", 0), ("", 1), ("ok\n", 0), ("kept\n", 0)]


async def test_no_pager_or_editor_waits(say):
    await say(MANY_COMMITS)
    log, code = await say("git log --oneline")
    assert (len(log.splitlines()), code) == (200, 0)
    assert (await say("git -c user.name=A commit -q --allow-empty"))[1] == 1
    assert await say("echo next") == ("next\n", 0)


async def test_the_streams_are_separate_and_exact(run):
    result = await run(r"printf 'a\377\0b'; printf ' e\r\n' >/dev/stderr; exit 3")
    assert (result.stdout_bytes, result.stderr, result.exit_code) == (b"a\xff\0b", " e\r\n", 3)
    assert not result.timed_out
    assert not result.truncated


async def test_a_list_is_never_interpreted(run):
    words = ["$HOME", "a b", "it's", "*", "", "; exit 1", "\n", "!!"]
    assert (await run(["printf", "<%s>", *words])).stdout == "".join(f"<{w}>" for w in words)


async def test_a_missing_program_is_exit_code_127(run):
    for command in ("no-such-program", ["no-such-program"]):
        result = await run(command)
        assert result.exit_code == 127
        assert "no-such-program" in result.stderr


async def test_stdin_is_given_whole_and_then_ends(run):
    assert (await run("wc -c", stdin=b"x" * 3_000_000)).stdout == "3000000\n"
    assert (await run("true", stdin="unread\n" * 100_000)).exit_code == 0
    assert (await run("cat /dev/stdin", stdin="é")).stdout == "é"
    assert (await run("cat; read line")).exit_code == 1


async def test_cwd_and_env_hold_for_one_command(run):
    result = await run(
        "pwd; printenv A GREETING", cwd="/tmp", env={"A": "it's $x", "GREETING": "hi"}
    )
    assert result.stdout == "/tmp\nit's $x\nhi\n"
    assert (await run("pwd; echo ${A-unset} $GREETING")).stdout == "/workspace\nunset hello\n"
    with pytest.raises(capd.FileNotFound, match="nowhere"):
        await run("true", cwd="nowhere")


async def test_a_command_may_be_longer_than_the_kernel_takes(run):
    assert (await run(f"wc -c <<'END'\n{'é' * 300_000}\nEND")).stdout == "600001\n"


async def test_large_output_keeps_its_head_and_tail(run):
    result = await run("seq 1000000; echo small >&2")
    head, cut, tail = re.split(r"\n\[\.\.\. (\d+) bytes cut \.\.\.\]\n", result.stdout)
    whole = "".join(f"{n}\n" for n in range(1, 1_000_001))
    assert whole.startswith(head)
    assert whole.endswith(tail)
    assert len(head) + int(cut) + len(tail) == len(whole)
    assert 199_000 < len(result.stdout_bytes) <= 200_000
    assert (result.truncated, result.stderr) == (True, "small\n")


async def test_output_at_the_limit_is_whole_and_a_cut_splits_no_character(run):
    exact = await run("head -c 200000 /dev/zero")
    assert (len(exact.stdout_bytes), exact.truncated) == (200_000, False)
    assert "\ufffd" not in (await run(r"yes € | head -n 100000 | tr -d '\n'")).stdout


async def test_a_flood_starves_nobody_and_a_cancelled_call_kills_it(s, run, running, until):
    flood = asyncio.create_task(run("setsid -f sleep 71; touch begun; yes"))
    await until("[ -e begun ]")
    assert (await s.shell.run("echo hi")).stdout == "hi\n"
    assert not flood.done()
    flood.cancel()
    await until("! grep -qsx yes /proc/[0-9]*/comm")
    assert (await run("echo next")).stdout == "next\n"
    assert await running("sleep 71") == 0


async def test_a_session_without_bash_gives_exit_codes(s, run):
    await s.shell.run(["ln", "-sf", "/nowhere", "/usr/bin/bash"])
    result = await run("echo hi")
    assert result.exit_code == 127
    assert "bash" in result.stderr
    assert (await s.shell.run(["echo", "hi"])).stdout == "hi\n"


@pytest.mark.parametrize(
    "arguments",
    [
        {"cmd": []},
        {"cmd": None},
        {"cmd": ["echo", 1]},
        {"cmd": "echo \0"},
        {"cmd": "echo \ud800"},
        {"cmd": "true", "timeout": 0},
        {"cmd": "true", "timeout": float("nan")},
        {"cmd": "true", "timeout": 1e30},
        {"cmd": "true", "stdin": 5},
        {"cmd": "true", "cwd": 5},
        {"cmd": "true", "env": {"A": 1}},
        {"cmd": "true", "env": {"A=B": "c"}},
    ],
    ids=ascii,
)
async def test_wrong_arguments_are_refused(s, arguments):
    with pytest.raises(capd.InvalidArgument):
        await s.shell.run(**arguments)


async def test_a_closed_session_leaves_no_descriptor_in_the_daemon(daemon):
    async def use_a_session():
        async with daemon.session() as s:
            terminal = await s.shell.terminal()
            for command in ("sleep 70 &", "yes & exit", "echo again"):
                await s.shell.run(command, stdin="x")
                await terminal.run(command)
                await s.shell.spawn(command)
                await s.shell.spawn(command, pty=True)

    def held():
        links = []
        for fd in Path(f"/proc/{daemon.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(fd))
        return {
            link for link in links if re.search("pipe:|memfd:(input|state|terminal)|ptmx", link)
        }

    before = held()
    await use_a_session()
    await eventually(lambda: held() <= before)


@pytest.mark.parametrize("wreck", ["rm -rf /workspace", "rm /usr/bin/{bash,grep,find}"])
async def test_a_wrecked_session_gives_tool_results(s, wreck):
    await s.files.write("file", "x")
    async with capd.harnesses.attach(s, "shell") as kit:
        await kit.call("bash", {"command": f"{wreck}; exit"})
        assert (await kit.call("bash", {"command": "cat file"})).is_error
        assert (await kit.call("grep", {"pattern": "x", "path": "file"})).is_error


async def test_workspace_paths_hold_without_isolation(serve):
    source = "import capd\nenv = capd.Environment('plain', [capd.capabilities.Shell()])"
    daemon = await serve(f"import capd.capabilities\n{source}", unisolated=True)
    async with daemon.session() as s, capd.harnesses.attach(s, "shell") as kit:
        await s.files.write("/workspace/sub/file", "text\n")
        terminal = await s.shell.terminal(cwd="sub")
        assert (await terminal.run("cat file")).stdout == "text\n"
        assert (await terminal.run("ls", cwd="/workspace")).stdout == "sub\n"
        found = await kit.call("grep", {"pattern": "text", "path": "/workspace/sub"})
        assert found.text == "sub/file:1:text"
