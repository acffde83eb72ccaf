"""A task's questions reach the terminal of whoever runs the eval."""

import json
import os
import select
import subprocess
import time

import pytest

import capd
from tests.support import CAPD, run_cli

ENV = """
import capd
from capd.capabilities import Shell

env = capd.Environment("table", [Shell()])


@env.task(setup_timeout=2, grade_timeout=2)
class Tidy(capd.Task):
    async def setup(self, s):
        await s.operator.prepare("Scatter the \\x1b[2Jblocks.")
        return "Tidy up."

    async def grade(self, s, answer):
        return float(await s.operator.judge("Is the table tidy?"))
"""


def arguments(daemon, out, *more):
    return "eval", daemon.url, "--agent", "null", "--out", out, "--parallel", "1", *more


def episodes(out):
    return [json.loads(line) for line in (out / "episodes.jsonl").read_text().splitlines()]


def test_a_person_sets_the_scene_and_grades_it_in_their_own_time(daemon, tmp_path):
    def answer(prompt, keys, pause=0.0):
        shown = b""
        while prompt not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)
        time.sleep(pause)
        os.write(terminal, keys)
        return shown

    terminal, theirs = os.openpty()
    command = [*CAPD, *arguments(daemon, tmp_path, "--group", "2")]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, env=os.environ | {"CAPD_TOKEN": daemon.token}, **streams) as run:
        try:
            assert b"[tidy] Scatter the  [2Jblocks." in answer(b"when done: ", b"\nn\n", pause=2.5)
            assert b"Is the table tidy?" in answer(b"y or n: ", b"maybe\n")
            answer(b"y or n: ", b"Y\n")
            answer(b"when done: ", b"\n")
            answer(b"y or n: ", b"no\n")
            answer(b"Graded by an operator: 2 episodes", b"")
            assert run.wait(60) == 0
        finally:
            run.kill()
            os.close(terminal)
            os.close(theirs)
    verdicts = [(episode["reward"], episode["graded_by"]) for episode in episodes(tmp_path)]
    assert verdicts == [(1, "operator"), (0, "operator")]


def test_with_no_terminal_the_episode_is_an_error(daemon, tmp_path):
    variables = os.environ | {"CAPD_TOKEN": daemon.token}
    run = run_cli(*arguments(daemon, tmp_path), env=variables, stdin=subprocess.DEVNULL)
    assert run.returncode == 1
    (episode,) = episodes(tmp_path)
    assert episode["status"] == "error"
    assert "there is no terminal" in episode["error"]


async def test_an_agent_cannot_ask_the_operator(daemon):
    async with daemon.session() as s:
        with pytest.raises(capd.PermissionDenied):
            await s.as_agent().operator.judge("Did I do well?")
