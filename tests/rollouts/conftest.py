import pytest

from tests.elsewhere import elsewhere  # noqa: F401 - a fixture

ENV = """
import capd

env = capd.Environment("guess", limits=capd.Limits(sessions=8))


@env.task
class Guess(capd.Task):
    async def setup(self, s):
        self.code = str(self.rng.randrange(100, 1000))
        return "What is the code?"

    async def grade(self, s, answer):
        if answer == "raise":
            raise RuntimeError("the grader broke")
        if answer.startswith("="):
            return float(answer[1:])
        return capd.Grade(float(answer == self.code), reason=f"{len(answer.messages)} messages")


@env.tool
def peek(task: Guess, before: str = "", times: int = 1) -> str:
    "Gives the code."
    return before + task.code * times
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)
