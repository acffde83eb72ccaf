"""`capd replay`, of what is no robot's. tests/policy/test_recording.py has the rest."""

import asyncio
import json
import re

import pytest

import capd
from tests.support import WORKBENCH, run_cli, write_env

ENV = """
import capd
from capd.capabilities import Shell

env = capd.Environment("desk", [Shell()])

@env.tool
def add(task: capd.Task, n: int) -> int:
    "Adds to the total."
    task.total += n
    return task.total

@env.task
class Work(capd.Task):
    async def setup(self, s):
        self.total = 0
        await s.files.write("given.txt", f"{self.rng.random()} first")
        return "Work."

    async def grade(self, s, answer):
        return self.total + len(await s.files.list()) + len(answer) + len(answer.messages)

    async def solve(self, s):
        await s.shell.run("true")
        await s.shell.run("cat given.txt")
"""


async def again(daemon, agent, **options):
    run = await capd.evals.run(daemon, agent, seeds=[7], **options)
    assert run.complete, run.episodes[0].error
    (result,) = await capd.evals.replay(run, daemon)
    return result


async def test_commands_files_processes_and_tools_replay_to_the_same_grade(daemon):
    async def busy(s, prompt):
        await s.files.write("binary", bytes(range(256)) * 6000)
        await s.files.read("binary")
        await s.files.write("text", "nan $blob")
        await s.shell.run("date; date +%s%N; ls -l; cat given.txt", env={"$A": "1"})
        with pytest.raises(capd.FileNotFound):
            await s.files.read("missing")
        async with s.shell.terminal() as terminal:
            await terminal.run("cd /tmp; x=5")
            await terminal.run("echo $x $PWD")
        await s.shell.run("mkfifo pipe")
        await asyncio.gather(s.shell.run("cat pipe"), s.shell.run("echo together > pipe"))
        process = await s.shell.spawn("read x; echo $x > heard")
        await process.write("hello\n")
        await process.wait()
        async with capd.harnesses.attach(s) as kit:
            await kit.call("add", {"n": 10})
            await kit.call("bash", {"command": "echo once >> log; cat log"})
        return capd.Answer("done", messages=[{"role": "assistant", "content": "done"}])

    result = await again(daemon, busy)
    assert (result.status, result.reward) == ("same", 21), result


async def test_the_first_step_that_differs_is_named(daemon):
    async def gamble(s, prompt):
        for command in ("echo same", "echo a; head -c 8 /dev/urandom | base64", "echo $RANDOM"):
            await s.shell.run(command)

    result = await again(daemon, gamble)
    assert (result.status, result.step, result.reward) == ("differs", 2, result.recorded_reward)
    assert re.search(r"step 2 \(Shell.Run echo a; head.*stdout: line 2: '.+', then", str(result))


async def test_a_pause_that_mattered_and_a_call_that_time_cut_short_are_kept(daemon):
    async def patient(s, prompt):
        await s.shell.run("(sleep 0.3; touch late) >/dev/null 2>&1 &")
        await asyncio.sleep(2)
        await s.shell.run("ls")

    async def stuck(s, prompt):
        await s.shell.run("sleep 100; touch never")

    results = await asyncio.gather(again(daemon, patient), again(daemon, stuck, timeout=0.5))
    assert [result.status for result in results] == ["same", "same"], results


async def test_a_raw_tunnel_cannot_be_replayed_but_ssh_can(daemon):
    async def tunnel(s, prompt):
        serve = (
            "import socket; s = socket.create_server(('', 80)); print(flush=True); c = s.accept()"
        )
        server = await s.shell.spawn(["python3", "-c", f"{serve}; c[0].send(c[0].recv(1))"])
        await anext(server.output())
        async with s.forward(80) as end:
            reader, writer = await asyncio.open_connection(end.host, end.port)
            writer.write(b"x")
            await reader.read(1)
            writer.close()

    async def ssh(s, prompt):
        async with s.forward("ssh") as end:
            client = await asyncio.create_subprocess_exec(*end.command, "cat > sent; ls", stdin=-1)
            await client.communicate(b"over ssh")

    assert "a raw tunnel to port 80" in (await again(daemon, tunnel)).detail
    result = await again(daemon, ssh)
    assert (result.status, result.reward) == ("same", 2), result


async def test_a_trace_with_a_gap_is_not_replayed(daemon):
    run = await capd.evals.run(daemon, "reference")
    trace = run.folder / run.episodes[0].trace
    lines = trace.read_text().splitlines(keepends=True)
    for kept in (
        lines[:-1],
        [line for line in lines if '"true"' not in line],
        [*lines, '{"type": "gap", "error": "The daemon died."}\n'],
        [*lines[:2], lines[2][:30]],
    ):
        trace.write_text("".join(kept))
        (result,) = await capd.evals.replay(run, daemon)
        assert (result.status, "has a gap" in result.detail) == ("unreplayable", True), result

    async def bulky(s, prompt):
        await s.files.write("large", bytes(5 << 20))

    assert "left out for its size" in (await again(daemon, bulky)).detail


async def test_the_command_tells_what_an_edit_to_the_environment_changed(tmp_path):
    env = write_env(tmp_path, ENV)
    await capd.evals.run(env, "reference", out="run")
    env.write_text(ENV.replace("first", "second"))
    changed = run_cli("replay", "run", "--json")
    (episode,) = json.loads(changed.stdout)["episodes"]
    assert (changed.returncode, episode["step"]) == (1, 2)
    assert episode["action"] == "Shell.Run cat given.txt"


async def test_another_prompt_and_another_grade_are_named(daemon):
    run = await capd.evals.run(daemon, "reference")
    trace = run.folder / run.episodes[0].trace
    recorded = trace.read_text()
    for old, new, action in (
        ("Work.", "Toil.", "the prompt"),
        ('"text": ""', '"text": "x"', "the grade"),
    ):
        trace.write_text(recorded.replace(old, new))
        assert [result.action for result in await capd.evals.replay(run, daemon)] == [action]


SLOW_PAGE = """
from pathlib import Path

import capd
from capd.capabilities import Browser

env = capd.Environment("page", [Browser(size=(320, 240))])

@env.task
class Paint(capd.Task):
    async def setup(self, s):
        paint = "document.bgColor = 'red'"
        await s.browser.evaluate("onclick = () => { %s }; 0" % (Path(HOW).read_text() % paint))
        return "Click."

    async def grade(self, s, answer):
        return 1
"""


@pytest.mark.full
async def test_the_picture_of_an_action_may_come_late_but_must_come(serve, tmp_path):
    async def click(s, prompt):
        await s.browser.click(9, 9, screenshot=True)

    (how := tmp_path / "how").write_text("%s")
    daemon = await serve(SLOW_PAGE.replace("HOW", repr(str(how))))
    run = await capd.evals.run(daemon, click)
    for script, status in (("setTimeout(() => %s, 1000)", "same"), ("/* %s */", "differs")):
        how.write_text(script)
        assert [result.status for result in await capd.evals.replay(run, daemon)] == [status]


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", ["reference", "random"])
async def test_the_workbench_replays_in_its_browser_on_its_desktop_and_with_its_arm(agent):
    tasks = ["close_duplicate", "move_contact", "save_overdue", "pick_place"]
    run = await capd.evals.run(WORKBENCH, agent, tasks=tasks, parallel=2)
    results = await capd.evals.replay(run)
    assert [result.status for result in results] == ["same"] * len(tasks), results
