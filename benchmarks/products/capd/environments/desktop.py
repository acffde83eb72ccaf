"""A desktop to look at, and a shell that changes what it shows."""

import capd
from capd.capabilities import Desktop, Shell

env = capd.Environment("bench", [Desktop(), Shell()])


@env.task
class Look(capd.Task):
    async def setup(self, s: capd.Session) -> str:
        return "Look at the screen."

    async def grade(self, s: capd.Session, answer: str) -> float:
        return 0.0
