import pytest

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


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
