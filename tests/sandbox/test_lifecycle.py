"""Killing, copying and closing a world, whatever the agent has done to it."""

import asyncio
import contextlib
import os

import pytest

import capd
from tests.sandbox.hosts import commands, fails, output
from tests.support import descendants, eventually, living, write_env

ENV = """
import capd
from capd.capabilities import Shell

limits = capd.Limits(disk_bytes=8 << 20, processes=48)
env = capd.Environment("small", [Shell(env={"COLOUR": "red"})], limits=limits)

@env.task
class Answer(capd.Task):
    async def setup(self, s):
        await s.shell.run("sleep 601 &")
        return "Write 42 in `out`."

    async def grade(self, s, answer):
        async with s.clean_room() as room:
            return float((await room.shell.run("cat out")).stdout == "42")
"""
HOPPER = """
import os, time
os.fork() and os._exit(0)
while True:
    try:
        os.fork() and os._exit(0)
        os.setsid()
        with open("beat", "w") as file:
            file.write(str(time.time()))
    except OSError:
        pass
"""


async def test_ordinary_tools_feel_at_home(s):
    script = """
        set -e; echo $HOME $COLOUR > /dev/stdout; getent hosts localhost $HOSTNAME > /dev/null
        git init -q . && touch f && git add f && git commit -qm first
        tar cf t.tar --owner=1234 f && tar xf t.tar
        python3 -c 'import multiprocessing, os; multiprocessing.Lock(); os.openpty()'
        yes | head -1; grep SigBlk /proc/self/status | cut -f2
    """
    result = await s.shell.run(script)
    assert (result.stdout, result.stderr) == (f"/root red\ny\n{'0' * 16}\n", "")


async def test_a_large_command_and_environment_arrive_whole(s):
    words, env = ["x" * 100_000] * 5, {"BIG": "y" * 100_000}
    script = 'echo "$@" $BIG | wc -c'
    assert await output(s, ["bash", "-c", script, "-", *words], env=env) == "600006\n"


async def test_grading_kills_the_agents_processes_wherever_they_hide(s):
    await s.start("answer")
    agent = s.as_agent()
    await output(
        agent, "(ulimit -x 0; prlimit --pid $BASHPID --locks=2; env -i setsid sleep 602 &)"
    )
    await output(agent, ["python3", "-c", HOPPER])
    await eventually(lambda: s.files.exists("beat"))
    await s.grade("")
    last_beat = await s.files.read("beat")
    running = await commands(s)
    assert "sleep 601" in running
    assert not any("602" in line or "fork" in line for line in running)
    assert await s.files.read("beat") == last_beat


@pytest.mark.parametrize(
    "wreck",
    [
        "rm -rf /usr/bin /etc /dev /tmp /lib*",
        "chmod 0 /workspace /",
        "rm -rf /etc/hosts /var/log; cat /dev/zero > fill",
        "seq 9999 | xargs touch",
        "python3 -c 'import os\nos.fork() and os._exit(0)\nwhile 1:\n try: os.fork()\n except: 0'",
        "truncate -s 1T hole; mkfifo pipe; mkdir shut; touch shut/f; chmod 0 shut/f shut",
    ],
)
async def test_a_wrecked_world_is_still_graded_as_it_stands(s, wreck):
    await s.start("answer")
    agent = s.as_agent()
    await agent.shell.run(f"printf 42 > out; {wreck}")
    with contextlib.suppress(capd.FileError):
        assert not (await agent.shell.run("true")).timed_out
    with contextlib.suppress(capd.FileError):
        await agent.files.write("more", "x")
    assert (await s.grade("")).reward == 1


async def test_a_workspace_too_deep_to_copy_scores_zero(s):
    await s.start("answer")
    await output(s.as_agent(), f"printf 42 > out; mkdir -p {'d/' * 500}")
    grade = await s.grade("")
    assert grade.reward == 0
    assert "nested" in grade.reason


async def test_limits_on_disk_and_processes_are_named(s):
    with pytest.raises(capd.FileError, match=r"disk_bytes|space"):
        await s.files.write("/tmp/big", bytes(9 << 20))
    assert await output(s, "ls -A /tmp") == ""
    for _ in range(48):
        await s.shell.spawn(["sleep", "600"])
    result = await s.shell.run("true")
    assert result.exit_code == 126
    assert "Limits(processes=)" in result.stderr


async def test_a_clean_room_has_the_workspace_and_nothing_else(s):
    setup = """
        mkdir -m 750 d; echo a > d/f; chmod 755 d/f; ln d/f hard; ln -s /etc/mine link; mkfifo pipe
        echo b > shut; chmod 0 shut; touch -d 2001-02-03 d/f d; touch /etc/mine /tmp/mine
        sleep 603 &
    """
    await output(s, setup)
    listing = "find . -mindepth 1 -printf '%p %y %m %n %l %T@\\n' | sort"
    async with s.clean_room() as room:
        assert await output(room, listing) == await output(s, listing)
        assert await output(room, "chmod +r shut; cat hard shut; ls /tmp") == "a\nb\n"
        assert await fails(room, "cat link")
        assert "sleep 603" not in await commands(room)
        await output(room, "echo changed > hard")
    assert await s.files.read("hard") == b"a\n"


@pytest.mark.parametrize("path", ["pipe", "/dev/zero", "/dev/ptmx", "loop", "/tmp"])
async def test_only_regular_files_are_opened(s, path):
    await output(s, "mkfifo pipe; ln -s loop loop")
    with pytest.raises(capd.FileError):
        await s.files.read(path)
    with pytest.raises(capd.FileError):
        await s.files.write(path, "x")


async def test_a_link_never_leads_a_write_to_the_host(s, tmp_path):
    target = tmp_path / "target"
    target.write_text("host")
    await output(s, f"ln -s ../../..{target} link")
    await s.files.write("link", "session")
    assert target.read_text() == "host"
    assert await output(s, f"cat {target}") == "session"


async def start_sleeper(daemon, session):
    await output(session, "setsid sleep 604 & until grep -q 604 /proc/$!/cmdline; do :; done")
    found = await eventually(lambda: [p for p in descendants(daemon.pid) if p.name() == "sleep"])
    return found[0]


async def test_closing_leaves_no_process_or_descriptor(tmp_path):
    async with capd.launch(write_env(tmp_path, ENV)) as daemon:

        async def use():
            async with daemon.session() as s:
                await s.files.write("f", "x")
                sleeper = await start_sleeper(daemon, s)
                async with s.clean_room() as room:
                    await output(room, "true")
                return [sleeper, sleeper.parent()]

        def held():
            return len(os.listdir(f"/proc/{daemon.pid}/fd"))

        await use()
        before = held()
        for _ in range(10):
            assert not living(await use())
        await eventually(lambda: held() <= before + 2)  # the spare may not have been ready


async def test_no_process_outlives_a_killed_daemon(tmp_path):
    async with capd.launch(write_env(tmp_path, ENV)) as daemon:
        s = await daemon.session()
        sleeper = await start_sleeper(daemon, s)
        processes = descendants(daemon.pid)
        assert sleeper in processes
        os.kill(daemon.pid, 9)
        await eventually(lambda: not living(processes))


async def test_the_daemon_outlives_its_fork_server_and_a_supervisor(tmp_path):
    async with capd.launch(write_env(tmp_path, ENV)) as daemon, daemon.session() as s:
        supervisor = (await start_sleeper(daemon, s)).parent()
        supervisor.parent().kill()
        assert await output(s, "echo alive") == "alive\n"
        waiting = asyncio.create_task(s.shell.run("sleep 600"))
        supervisor.kill()
        with pytest.raises(capd.Crashed, match="sandbox"):
            await waiting
        for _ in range(3):
            async with daemon.session() as later:
                assert await output(later, "echo new") == "new\n"
