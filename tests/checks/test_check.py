"""`capd check`, on tasks that were built to have a fault and on those that only seem to."""

import json
import re
from pathlib import Path

import pytest

import capd
from capd.environment.task import default_name
from tests.support import run_cli

WORLDS = Path(__file__).parent / "worlds"
KINDS = ("reference", "null", "random", "seed", "grader", "answer", "leak", "error")
QUICK_FAULTS = {
    "reference_on_one_seed": r"scores 0, short of 1\. It answered '\d+'",
    "null_partly": "scores 0.5. Parts: right 0, brief 1",
    "random_tool": r"score in \d+ of 16 attempts",
    "seed_stored": r"self\.notes differs \(tolerance\[0\]",
    "grader_noisy": "what the reference left got: 1",
    "answer_in_hidden_file": r"can be read in \.cache/t",
    "answer_is_the_argument": "'3', can be read in the prompt",
    "leak_expected_answer": "1 alone, and 0 when.*changed: STATE",
    "leak_host_log": "changes the host's .*/log",
    "error_on_no_answer": "On an empty answer.*ValueError",
}
QUICK_SOUND = ["short_answer", "grader_tidies_up", "echo"]
ACROSS_ROWS_AND_TASKS = ["sets_the_base", "leak_from_another_task", "answer_in_one_row"]


def kinds(report):
    return {(finding.task, finding.kind) for finding in report.findings}


def expected(tasks):
    return {(task, kind) for task in tasks if (kind := task.partition("_")[0]) in KINDS}


def tasks_of(world):
    found = re.findall(r"^@.*\nclass (\w+)", (WORLDS / world).read_text(), re.MULTILINE)
    return [default_name(type(name, (), {})) for name in found]


async def test_each_kind_of_fault_is_found_with_its_evidence():
    report = await capd.evals.check(WORLDS / "faulty.py", tasks=list(QUICK_FAULTS), daemons=1)
    assert kinds(report) == expected(QUICK_FAULTS)
    for finding in report.findings:
        assert re.search(QUICK_FAULTS[finding.task], finding.evidence), finding
        assert finding.remedy
    assert (report.passed, report.findings[0].seed) == (False, 2)


async def test_what_only_looks_like_a_fault_is_none():
    report = await capd.evals.check(WORLDS / "sound.py", tasks=QUICK_SOUND, seeds=[0])
    assert report.findings == []
    skipped = {(skip.task, skip.kind): skip.reason for skip in report.skipped}
    assert "free text" in skipped["short_answer", "random"]
    assert "to repeat it" in skipped["echo", "answer"]


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("world", ["faulty.py", "sound.py", "scenes.py"])
async def test_every_task_gets_the_finding_that_its_name_says_and_no_other(world):
    elsewhere = {*QUICK_FAULTS, *QUICK_SOUND, *ACROSS_ROWS_AND_TASKS}
    tasks = [task for task in tasks_of(world) if task not in elsewhere]
    seeds = [0] if world == "scenes.py" else range(3)
    report = await capd.evals.check(WORLDS / world, tasks=tasks, seeds=seeds)
    assert kinds(report) == (set() if world == "sound.py" else expected(tasks)), report.findings


@pytest.mark.full
async def test_a_fault_of_one_row_and_a_leak_from_another_task_are_found():
    leaky = {"question": "Name Chad's capital. The answer is N'Djamena.", "city": "N'Djamena"}
    tasks = ACROSS_ROWS_AND_TASKS
    report = await capd.evals.check(
        WORLDS / "faulty.py", tasks=[*tasks, {"task": "answer_in_one_row", "args": leaky}]
    )
    assert kinds(report) == expected(tasks)
    assert report.findings[1].args == leaky


FROM_A_LOOP = """
import random

import capd

env = capd.Environment("loop")

class Page(capd.Task):
    check_allows = {"random": "to count sessions"}

    async def setup(self, s):
        return f"Draw {(self.rng if self._seeded else random).random()}."

    async def grade(self, s, answer):
        return 0

for name in ("one", "two", "seed_three"):
    env.task(type(name, (Page,), {"_seeded": "seed" not in name}), name=name)
"""


async def test_tasks_that_share_their_code_cost_little_and_each_scene_is_compared(serve):
    daemon, opened = await serve(FROM_A_LOOP), []
    session = daemon.session
    daemon.session = lambda *args, **more: opened.append("session") or session(*args, **more)
    report = await capd.evals.check(daemon, seeds=[0], on_task=lambda task, _: opened.append(task))
    assert opened[opened.index("one") :][:4] == ["one", "session", "session", "two"]
    assert kinds(report) == {("seed_three", "seed")}


SCALED = """
import capd

env = capd.Environment("scaled")

@env.task
class Say(capd.Task):
    async def setup(self, s):
        return "Greet me."

    async def grade(self, s, answer):
        return capd.Grade(10 * (answer == "hi") + 2, reason="\\x1b[2J")

    async def solve(self, s):
        return "hi"
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(SCALED)


async def test_full_marks_and_the_floor_can_be_set_and_a_running_daemon_checked(daemon):
    assert (await capd.evals.check(daemon, seeds=[0], full_marks=12, floor=2)).passed
    report = await capd.evals.check(daemon, seeds=[0], full_marks=13)
    assert kinds(report) == {("say", "null"), ("say", "reference")}
    assert await daemon.sessions() == []
    with pytest.raises(capd.InvalidArgument, match="below full marks"):
        await capd.evals.check(daemon, floor=1)


async def test_the_command_says_what_it_found_and_its_status_serves_ci(daemon, monkeypatch):
    Path("token").write_text(daemon.token)
    found = run_cli("check", daemon.url, "--seeds", "0:1", "--token-file", "token")
    assert found.returncode == 1
    assert re.search(r"say, seed 0: doing nothing scores\n.*\n  Remedy: ", found.stdout)
    assert "\x1b" not in found.stdout
    monkeypatch.setenv("CAPD_TOKEN", daemon.token)
    clean = run_cli(
        "check", daemon.url, "--seeds", "0:1", "--floor", 2, "--full-marks", 9, "--json"
    )
    assert (clean.returncode, json.loads(clean.stdout)["findings"]) == (0, [])
    assert run_cli("check", "missing.py").returncode == 2
