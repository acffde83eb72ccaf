import pytest

ENVIRONMENT = """
import asyncio, os, threading, time
from typing import Literal

import capd
from capd.capabilities import Shell

env = capd.Environment("tests", [Shell(), Shell(name="spare")])


@env.task(capabilities=["shell"])
class CountLines(capd.Task):
    '''Count a file's lines.'''

    n: int = 3
    style: Literal["plain", "messages"] = "plain"

    async def setup(self, s):
        await s.files.write("notes.txt", "x\\n" * self.n)
        text = "How many lines has notes.txt?"
        return text if self.style == "plain" else [{"role": "user", "content": text}]

    async def grade(self, s, answer):
        return float(answer.strip() == str(self.n))

    async def solve(self, s):
        return (await s.shell.run("wc -l < notes.txt")).stdout


@env.task(setup_timeout=3, grade_timeout=3)
class Scripted(capd.Task):
    '''Each hook evaluates a Python expression, and awaits the result if it can be.'''

    on_setup: str = "None"
    on_grade: str = "1"
    on_solve: str = "None"

    async def run(self, code, **names):
        value = eval(code, {**globals(), **names, "self": self})
        return await value if hasattr(value, "__await__") else value

    async def setup(self, s):
        self.kept = await self.run(self.on_setup, s=s)
        return "Go."

    async def grade(self, s, answer):
        return await self.run(self.on_grade, s=s, answer=answer)

    async def solve(self, s):
        return await self.run(self.on_solve, s=s)


@env.task
class Patient(Scripted):
    pass


@env.task(keep_processes=True)
class KeepsProcesses(Scripted):
    pass


@env.task
class NoPrompt(Scripted):
    async def setup(self, s):
        pass


async def exit_code(s, command):
    return (await s.shell.run(command)).exit_code


async def stdout(runner, command):
    return (await runner.run(command)).stdout


async def grouped(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(work)


async def block(s, path):
    await s.files.write("blocking", "")
    deadline = time.monotonic() + 60
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.01)
    return os.path.exists(path)


tasks = [CountLines(n=k) for k in (1, 5)]
"""


@pytest.fixture(scope="session")
def environment():
    return ENVIRONMENT


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENVIRONMENT)
