"""`capd openenv` in a process of its own, and an environment for it."""

import contextlib
import os
import subprocess

from tests.support import CAPD

ENV = """
import capd
from capd.capabilities import Shell

env = capd.Environment("lines", [Shell()], limits=capd.Limits(sessions=2))

@env.tool
def peek() -> str:
    "For the grader's eyes."
    return "the answer"

@env.task(max_steps=3, capabilities=["shell"])
class Count(capd.Task):
    n: int = 3

    async def setup(self, s):
        await s.files.write("notes.txt", "x\\n" * (self.n + self.seed % 10))
        return "How many lines has notes.txt?"

    async def grade(self, s, answer):
        if answer == "crash":
            raise KeyError("the grader's own bug")
        right = self.n + self.seed % 10
        return capd.Grade(float(answer.strip() == str(right)), reason=f"It was {right}.")

tasks = [Count(n=10), Count(n=20)]
"""


@contextlib.contextmanager
def served(target, **variables):
    """Gives the URL. The command must end cleanly when it is told to."""
    command = [*CAPD, "openenv", str(target), "--listen", "127.0.0.1:0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, **variables}, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url
        finally:
            process.terminate()
            said = process.communicate(timeout=60)[1]
    assert (process.returncode, said.splitlines()[1:]) == (0, [])
