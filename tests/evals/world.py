"""The environment and the agents that the tests of evals play."""

import json
import subprocess

from tests.support import CAPD

ENV = """
import asyncio
import time

import capd
from capd.capabilities import Shell

env = capd.Environment("quiz", [Shell()])


@env.task
class Count(capd.Task):
    n: int = 3

    async def setup(self, s):
        await s.files.write("notes.txt", "x\\n" * self.n)
        return "How many lines has notes.txt?"

    async def grade(self, s, answer):
        return float(answer.strip() == str(self.n))

    async def solve(self, s):
        return (await s.shell.run("wc -l < notes.txt")).stdout


@env.task(grade_timeout=3)
class Say(capd.Task):
    '''The answer tells the grader what to do.'''

    text: str = "speak"

    async def setup(self, s):
        return self.text

    async def grade(self, s, answer):
        if answer == "raise":
            raise KeyError("the grader's bug")
        if answer == "hang":
            time.sleep(600)
        if len(answer) > 1000:
            return 0
        part = capd.Part("said", float(answer or 0), reason=f"{len(answer.messages)} messages")
        return capd.Grade(parts=[part], reason=answer.stop_reason)


@env.task
class Touch(capd.Task):
    wait: float = 0

    async def setup(self, s):
        return [{"role": "user", "content": "Make a file called out."}]

    async def grade(self, s, answer):
        await asyncio.sleep(self.wait)
        return float((await s.shell.run("test -e out")).exit_code == 0)


@env.task
class Broken(capd.Task):
    async def setup(self, s):
        raise RuntimeError("no scene")

    async def grade(self, s, answer):
        return 1


tasks = [Count(n=1), Count(n=5)]
"""

ARM = """
import capd
from capd.capabilities import Robot

env = capd.Environment("arm", [Robot.sim("so101")])

@env.task
class Stand(capd.Task):
    async def setup(self, s):
        await s.robot.reset()
        return "Look around."

    async def grade(self, s, answer):
        return 0
"""

AGENTS = """
import asyncio
import os
import pathlib
import subprocess
import time


async def gated(session, prompt, *, folder: pathlib.Path):
    '''Logs its prompt and, once the log is longer than the file `allowed` says, waits.'''
    with open(folder / "log", "a") as log:
        print(prompt, file=log)
    played = len((folder / "log").read_text().splitlines())
    if played > int((folder / "allowed").read_text()):
        await session.shell.run("sleep 600 & echo")
        (folder / "waiting").touch()
        await asyncio.sleep(600)
    return str(played % 2)


async def noisy(session, prompt):
    print("from print")
    os.write(1, b"from the descriptor\\n")
    subprocess.run(["echo", "from a child"])
    return "1"


async def repeat(session, prompt):
    return prompt


async def typed(session, prompt, *, text: str, count: int, loose=None, word="", on=False):
    return repr((text, count, loose, word, on))


async def stubborn(session, prompt):
    asyncio.get_running_loop().run_in_executor(None, time.sleep, 600)
    while True:
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            pass
"""


def say(*texts):
    return [{"task": "say", "args": {"text": text}} for text in texts]


def write_tasks(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def lines_of(folder):
    return [json.loads(line) for line in (folder / "episodes.jsonl").read_text().splitlines()]


async def repeat(session, prompt):
    return prompt


def start_cli(*args, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*CAPD, "eval", *map(str, args)], **{**pipes, **options})
