import asyncio
import subprocess

import pytest

ENV = """
import capd
from capd.capabilities import Shell

env = capd.Environment("ssh", [Shell()])


@env.task
class Leave(capd.Task):
    word: str = "hello"

    async def setup(self, s):
        return self.word

    async def grade(self, s, answer):
        return (await s.files.read_text("out")).strip() == self.word.strip()


@env.task(capabilities=[])
class Think(Leave):
    pass
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)


@pytest.fixture
def run():
    """Runs a stock program on this machine, without blocking the loop."""

    def run(*argv, input=b""):
        words = [str(word) for word in argv]
        return asyncio.to_thread(
            subprocess.run, words, input=input, capture_output=True, timeout=100
        )

    return run
