"""A browser, and a task that leaves the agent free."""

import capd
from capd.capabilities import Browser

env = capd.Environment("bench", [Browser()])


@env.task
class Browse(capd.Task):
    async def setup(self, s: capd.Session) -> str:
        return "Look at a page."

    async def grade(self, s: capd.Session, answer: str) -> float:
        return 0.0
