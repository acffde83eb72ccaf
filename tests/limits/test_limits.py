"""Each limit, with memory capped by a cgroup where this user may make one, and by the watchdog."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

import capd
from tests.sandbox.hosts import Host
from tests.support import descendants, eventually, living, run_cli, write_env

MIB = 1 << 20
ENV = """
import capd
from capd.capabilities import Shell

limits = capd.Limits(memory_bytes=128 << 20, disk_bytes=32 << 20, processes=48)
env = capd.Environment("limited", [Shell()], limits=limits)

@env.task
class Leave(capd.Task):
    async def setup(self, s):
        return "Write done into answer.txt."

    async def grade(self, s, answer):
        found = await s.shell.run("cat answer.txt")
        async with s.clean_room() as room:
            copied = await room.shell.run("cat answer.txt")
        return float(found.stdout == copied.stdout == "done")
"""
HEAVY = """
@env.task
class Heavy(Leave):
    async def setup(self, s):
        await s.shell.run("head -c 1G /dev/zero | tail; true")
        return "A server that this task needs has been killed."
"""
# Each holds 320 MiB, and waits to be killed.
HOGS = {
    "heap": "kept = bytearray(b'x') * (320 << 20)",
    "memfd": "fd = os.memfd_create('x')\nfor _ in range(320): os.write(fd, b'x' * (1 << 20))",
    "mapping": "m = mmap.mmap(-1, 320 << 20)\nfor _ in range(320): m.write(b'x' * (1 << 20))",
    "segment": (
        "c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p\n"
        "ctypes.memset(c.shmat(c.shmget(0, 320 << 20, 0o1600), None, 0), 1, 320 << 20)"
    ),
}
EXHAUST = {
    "memory_bytes": "head -c 1G /dev/zero | tail",
    "processes": "sh -c 'while :; do sleep 60 & done'",
    "disk_bytes": "cat /dev/zero > /tmp/full",
}


def python(source):
    return ["python3", "-c", f"import ctypes, mmap, os, time\n{source}"]


def running(daemon, *argv):
    return [one for one in living(descendants(daemon.pid)) if one.cmdline() == list(argv)]


def own_cgroup():
    """This process's memory cgroup, if it is of version 1 and may be written to."""
    for row in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = row.split(":", 2)
        folder = Path(f"/sys/fs/cgroup/memory{path}")
        if controllers == "memory" and os.access(folder, os.W_OK):
            return folder
    return None


@pytest.fixture(scope="module", params=["cgroup", "watchdog"])
async def daemon(request, tmp_path_factory):
    path = write_env(tmp_path_factory.mktemp("env"), ENV + HEAVY)
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "watchdog":
            patch.setenv("CAPD_CGROUP", "off")
        launched = await capd.launch(path)
    try:
        cap = (await launched.manifest()).memory_cap
        if request.param == "cgroup" and cap == "watchdog" and not own_cgroup():
            pytest.skip("This user may not make memory cgroups here.")
        assert cap.startswith(request.param)
        yield launched
    finally:
        await launched.close()


async def notices(s):
    return [event async for event in s.trace() if event.role == "daemon"]


@pytest.mark.parametrize("limit", EXHAUST)
async def test_a_session_is_told_its_limit_and_graded_and_its_neighbour_does_not_notice(
    daemon, limit
):
    async with daemon.session() as s, daemon.session() as neighbour:
        await s.start("leave")
        agent = s.as_agent()
        await agent.files.write("answer.txt", "done")
        exhausting = asyncio.create_task(agent.shell.run(EXHAUST[limit]))
        work = "head -c 8M /dev/zero > f; (tail f & tail f & wait) | wc -c"
        rounds_after = 3
        while rounds_after:
            rounds_after -= exhausting.done()
            result = await neighbour.shell.run(work)
            assert (result.exit_code, result.stdout, result.notes) == (0, f"{16 * MIB}\n", ())
        result = await exhausting
        assert result.exit_code != 0
        assert result.notes
        assert all(f"Limits({limit}=)" in note for note in result.notes)
        assert (await agent.files.read("answer.txt")) == b"done"
        assert (await s.grade()).reward == 1
        first = (await notices(s))[0]
        assert first.method == f"capd.v1.Notice.{limit.partition('_')[0].title()}"
        assert first.error == {"kind": "LimitExceeded", "message": result.notes[0]}
        assert await notices(neighbour) == []


@pytest.mark.parametrize("kind", HOGS)
async def test_memory_of_any_kind_counts_and_is_given_back(daemon, kind):
    async with daemon.session() as s:
        result = await s.shell.run(python(f"{HOGS[kind]}\ntime.sleep(60)"))
        assert result.exit_code == 128 + signal.SIGKILL
        assert "memory limit of 128 MiB" in result.notes[0]
        after = await s.shell.run(python("kept = bytearray(b'x') * (64 << 20); time.sleep(0.1)"))
        assert (after.exit_code, after.notes) == (0, ())


async def test_pages_that_processes_share_count_once(daemon):
    forks = """
kept = bytearray(b'x') * (48 << 20)
with open('/dev/shm/f', 'w+b') as file:
    file.truncate(24 << 20)
    mapped = mmap.mmap(file.fileno(), 0)
for _ in range(3): os.fork()
for at in range(0, 24 << 20, 4096): mapped[at] = 1
untouched = mmap.mmap(-1, 1 << 30)
time.sleep(0.4)"""
    async with daemon.session() as s:
        result = await s.shell.run(python(forks))
        assert (result.exit_code, result.notes) == (0, ())


@pytest.mark.parametrize(
    "start", ["subprocess.run('true')", "os.waitpid(os.fork() or os._exit(0), 0)"]
)
async def test_a_large_process_may_start_others(daemon, start):
    rounds = 100 if (await daemon.manifest()).memory_cap == "watchdog" else 1
    source = (
        f"import subprocess\nkept = bytearray(b'x') * (90 << 20)\nfor _ in range({rounds}): {start}"
    )
    async with daemon.session() as s:
        result = await s.shell.run(python(source))
        assert (result.exit_code, result.notes) == (0, ())


async def test_a_setup_that_loses_a_process_is_an_error_and_not_the_agents_zero(daemon):
    async with daemon.session() as s:
        with pytest.raises(capd.TaskError, match=r"setup needs more memory.*128 MiB"):
            await s.start("heavy")


async def test_an_earlier_kill_does_not_put_a_crash_down_to_the_agent(daemon):
    async with daemon.session() as s:
        assert (await s.shell.run(EXHAUST["memory_bytes"])).notes
        await s.shell.run("sleep 607 &")
        (sleeper,) = await eventually(lambda: running(daemon, "sleep", "607"))
        sleeper.parent().kill()
        await eventually(lambda: not living([sleeper]))
        with pytest.raises(capd.Crashed):
            await s.shell.run("true")


async def test_words_in_a_log_are_not_taken_for_a_limit_reached(daemon):
    async with daemon.session() as s:
        (note,) = (await s.shell.run("echo 'No space left on device' >&2")).notes
        assert note.startswith("If a write was refused")


@pytest.mark.skipif(os.cpu_count() > 16, reason="It takes a larger crowd than the limit allows.")
async def test_a_crowd_of_busy_processes_gives_way(daemon):
    spin = "until read -ra stat </proc/self/stat; [ ${stat[18]} = 19 ]; do :; done"
    async with daemon.session() as s:
        before = (await s.shell.run("nice")).stdout
        result = await s.shell.run(f"for i in {{1..40}}; do {spin} & done; wait -n; kill 0")
        assert not result.timed_out
        assert (await s.shell.run("nice")).stdout == before


@pytest.mark.full
async def test_the_largest_limits_leave_a_clean_room_possible(serve):
    daemon = await serve(ENV.replace("128 << 20, disk_bytes=32 << 20", str(sys.maxsize)))
    async with daemon.session() as s, s.clean_room() as room:
        assert (await room.shell.run("true")).exit_code == 0


async def test_files_count_as_memory(daemon):
    hold = python("kept = bytearray(b'x') * (100 << 20); print('held'); time.sleep(HOW_LONG)")
    async with daemon.session() as s:
        assert (await s.shell.run([*hold[:2], f"HOW_LONG = 0.1\n{hold[2]}"])).exit_code == 0
        await s.shell.run("head -c 31M /dev/zero > f")
        result = await s.shell.run([*hold[:2], f"HOW_LONG = 60\n{hold[2]}"])
        assert "Limits(memory_bytes=)" in result.notes[0]


async def test_many_small_processes_do_not_take_the_supervisor_with_them(daemon):
    small = "mkfifo f; for i in {1..40}; do (printf -v x %4000000s; read <>f) & done; wait -n"
    async with daemon.session() as s:
        await s.start("leave")
        await s.files.write("answer.txt", "done")
        result = await s.as_agent().shell.run(small)
        assert any("Limits(memory_bytes=)" in note for note in result.notes)
        assert (await s.grade()).reward == 1


async def test_a_session_that_gets_its_supervisor_killed_scores_zero(daemon):
    if (await daemon.manifest()).memory_cap == "watchdog":
        pytest.skip("The watchdog is the supervisor, and never picks itself.")
    hog = "fd = os.memfd_create('x')\nwhile True: os.write(fd, b'x' * 4096)"
    last_in_line = f"time.sleep(0.2); open('/proc/self/oom_score_adj', 'w').write('0')\n{hog}"
    async with daemon.session() as s, daemon.session() as neighbour:
        await s.start("leave")
        await s.files.write("answer.txt", "done")
        with pytest.raises(capd.Wrecked, match="memory limit of 128 MiB"):
            await s.as_agent().shell.run(python(last_in_line))
        grade = await s.grade()
        assert (grade.reward, "memory limit" in grade.reason) == (0, True)
        assert (await neighbour.shell.run("true")).exit_code == 0


async def test_the_bash_tool_names_the_limit_and_goes_on(daemon):
    async with daemon.session() as s, capd.harnesses.attach(s.as_agent(), "shell") as kit:
        await kit.call("bash", {"command": "KEPT=yes"})
        told = await kit.call("bash", {"command": f"({EXHAUST['memory_bytes']}) &>/dev/null; :"})
        assert "memory limit of 128 MiB" in told.text
        told = await kit.call("bash", {"command": "cat /dev/zero > f; rm f"})
        assert "disk limit of 32 MiB" in told.text
        assert (await kit.call("bash", {"command": "echo $KEPT"})).text == "yes\n"


async def test_a_kill_in_the_background_is_told_with_a_later_result(daemon):
    async with daemon.session() as s:
        await s.shell.run(f"(sleep 0.2; {EXHAUST['memory_bytes']}) &>/dev/null &")
        await eventually(lambda: notices(s))
        assert "Limits(memory_bytes=)" in (await s.shell.run("true")).notes[0]


@pytest.mark.full
@pytest.mark.parametrize("level", ["landlock", "none"])
async def test_the_watchdog_also_works_without_namespaces(level):
    if level == "landlock" and os.geteuid() != 0:
        pytest.skip("Only root can run the level landlock.")
    with Host("plain" if level == "landlock" else "user") as host:
        host.plant("opt/env/env.py", ENV)
        host.variables["CAPD_CGROUP"] = "off"
        options = ["--unisolated"] if level == "none" else []
        async with host.daemon(*options) as daemon, daemon.session() as s:
            assert (await daemon.manifest()).isolation == level
            result = await s.shell.run(python(f"{HOGS['heap']}\ntime.sleep(60)"))
            assert "the process 'python3' was killed" in result.notes[0]
            assert (await s.shell.run("true")).exit_code == 0
            if level == "landlock":
                result = await s.shell.run(EXHAUST["disk_bytes"].replace("/tmp/", ""))
                assert "Limits(disk_bytes=)" in result.notes[0]


async def test_no_cgroup_is_left_even_by_a_killed_daemon(tmp_path, monkeypatch):
    def newest_cgroup():
        folder = next(tmp_path.glob("capd-*.daemon/*/cgroup"), None)
        return folder and folder.readlink()

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    path = write_env(tmp_path, ENV)
    async with capd.launch(path) as killed:
        if (await killed.manifest()).memory_cap == "watchdog":
            pytest.skip("This user may not make memory cgroups here.")
        first = newest_cgroup()
        for _ in range(4):
            async with killed.session() as s:
                await s.shell.run("sleep 600 &")
        assert len(list(first.glob("*/"))) <= 1  # the spare's
        await (await killed.session()).shell.run("sleep 600 &")
        family = [psutil.Process(killed.pid), *psutil.Process(killed.pid).children(recursive=True)]
        for process in family[0].children():  # or one of them would clear up
            process.suspend()
        for process in (family[0], *family[0].children()):
            process.kill()
        await eventually(lambda: not living(family))
    async with capd.launch(path):
        second = newest_cgroup()
        assert not first.exists()
        assert second.exists()
    assert not second.exists()


def test_an_agent_that_exhausts_its_world_gets_a_zero_and_the_run_says_what_held_it(tmp_path):
    (tmp_path / "agent.py").write_text(
        "async def wreck(s, prompt):\n"
        f"    for command in {sorted(EXHAUST.values())}:\n"
        "        await s.shell.run(command)\n"
        "    await s.files.write('answer.txt', 'done' * 1000000)\n"
    )
    agent, out = f"{tmp_path}/agent.py:wreck", tmp_path / "run"
    assert run_cli("eval", write_env(tmp_path, ENV), "--agent", agent, "--out", out).returncode == 0
    episode = json.loads((out / "episodes.jsonl").read_text())
    assert (episode["status"], episode["reward"]) == ("graded", 0)
    plan = json.loads((out / "run.json").read_text())
    assert plan["memory_cap"] in ("cgroup-v1", "cgroup-v2", "watchdog")
    assert plan["environment"]["limits"]["memory_bytes"] == 128 * MIB
    run = capd.evals.load(out)
    traced = {line.get("method") for line in run.trace(run.episodes[0])}
    assert traced >= {f"capd.v1.Notice.{name}" for name in ("Memory", "Processes", "Disk")}


@pytest.mark.full
def test_an_agent_whose_browser_is_killed_for_memory_is_told_and_graded(tmp_path):
    source = ENV.replace("import Shell", "import Browser, Shell").replace("128 <<", "400 <<")
    source = source.replace("[Shell()]", "[Shell(), Browser()]").replace("=48", "=512")
    hog = "fd = os.memfd_create('x')\nwhile True: os.write(fd, b'x' * 65536)"
    (tmp_path / "agent.py").write_text(
        "async def wreck(s, prompt):\n"
        "    await s.browser.goto('data:text/html,hello')\n"
        f"    await s.shell.run({python(hog)})\n"
        "    await s.browser.evaluate('for (a = []; ; ) a.push(new Uint8Array(1e7).fill(1))')\n"
    )
    agent, out = f"{tmp_path}/agent.py:wreck", tmp_path / "run"
    run_cli("eval", write_env(tmp_path, source), "--agent", agent, "--out", out)
    episode = json.loads(line := (out / "episodes.jsonl").read_text())
    assert (episode["status"], episode["reward"]) == ("graded", 0), line
    assert "Limits(memory_bytes=)" in line


async def test_a_session_past_its_lifetime_is_stopped_and_can_be_graded(serve):
    daemon = await serve(ENV.replace("processes=48", "lifetime=4"))
    async with daemon.session() as s, daemon.session() as taskless:
        await s.start("leave")
        agent = s.as_agent()
        await agent.shell.run("printf done > answer.txt; sleep 600 &")
        waits = (one.shell.run("sleep 600", timeout=600) for one in (agent, taskless))
        for refusal in await asyncio.gather(*waits, return_exceptions=True):
            assert isinstance(refusal, capd.OutOfTime)
            assert "all 4 s of its time, Limits(lifetime=)" in str(refusal)
        for one in (agent, s, taskless):
            with pytest.raises(capd.OutOfTime, match="lifetime"):
                await one.shell.run("true")
        with pytest.raises(capd.OutOfTime, match="lifetime"):
            await taskless.start("leave")
        assert (await s.info()).limit_reached == "lifetime"
        assert (await s.grade()).reward == 1
        assert "sleep" not in (await s.shell.run("cat /proc/*/comm")).stdout
        assert [event.method for event in await notices(s)] == ["capd.v1.Notice.Lifetime"]


def test_memory_and_disk_fit_each_other():
    assert capd.Limits(memory_bytes=256 * MIB).disk_bytes == 128 * MIB
    assert capd.Limits(disk_bytes=20 << 30).memory_bytes == 40 << 30
    assert (capd.Limits().memory_bytes, capd.Limits().disk_bytes) == (8 << 30, 4 << 30)
    with pytest.raises(capd.InvalidArgument, match="held in its memory"):
        capd.Limits(memory_bytes=256 * MIB, disk_bytes=256 * MIB)
    for name in ("memory_bytes", "disk_bytes"):
        with pytest.raises(capd.InvalidArgument, match=f"{name}=. is in bytes"):
            capd.Limits(**{name: 512})
    for wrong in ({"memory_bytes": "2G"}, {"lifetime": 0}, {"connections": 1.5}):
        with pytest.raises(capd.InvalidArgument, match=next(iter(wrong))):
            capd.Limits(**wrong)


async def test_a_cgroup_that_cannot_be_used_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPD_CGROUP", str(tmp_path))
    with pytest.raises(capd.Unsupported, match="CAPD_CGROUP names"):
        await capd.launch(write_env(tmp_path, ENV))
