"""The one-command task."""

import capd
from capd.capabilities import Shell

env = capd.Environment("bench", [Shell()])


@env.task
class MakeFile(capd.Task):
    async def setup(self, s: capd.Session) -> str:
        return "Create a file called done."

    async def grade(self, s: capd.Session, answer: str) -> float:
        await s.files.read("done")  # a missing file scores 0
        return 1.0
