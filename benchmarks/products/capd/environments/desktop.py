"""A desktop to look at."""

import capd
from capd.capabilities import Desktop

env = capd.Environment("bench", [Desktop()])


@env.task
class Look(capd.Task):
    async def setup(self, s: capd.Session) -> str:
        return "Look at the screen."

    async def grade(self, s: capd.Session, answer: str) -> float:
        return 0.0
