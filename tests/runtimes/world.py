"""What the tests of runtimes play."""

import asyncio
from collections import Counter

import capd
from tests.evals.world import lines_of

ENV = """
import capd
from capd.capabilities import Shell

env = capd.Environment("dice", [Shell()])


@env.task
class Roll(capd.Task):
    '''Its reward follows from its seed and its row, so a mixed-up record shows.'''

    sides: int = 6

    async def setup(self, s):
        self.roll = self.rng.randint(1, self.sides)
        await s.files.write("roll", str(self.roll))
        return str(self.sides)

    async def grade(self, s, answer):
        return self.roll / self.sides if answer == str(self.roll) else 0

    async def solve(self, s):
        return (await s.files.read("roll")).decode()
"""

PREPARING = (
    ENV
    + """
    async def prepare(self, s):
        await s.shell.run("cat /proc/sys/kernel/random/uuid > built")

    async def solve(self, s):
        return (await s.files.read("built")).decode()
"""
)


def rolls(*sides):
    return [{"task": "roll", "args": {"sides": each}} for each in sides]


async def read(session, prompt):
    return (await session.files.read("roll")).decode()


class Gate:
    """An agent that waits until it is opened."""

    def __init__(self):
        self.opened = asyncio.Event()
        self.entered = 0

    async def __call__(self, session, prompt):
        self.entered += 1
        await self.opened.wait()
        return await read(session, prompt)


def rewards(run):
    return {episode.id: episode.reward for episode in run.episodes}


def assert_whole(run):
    """Every planned episode is graded, on one line of the file, and has its trace."""
    assert run.complete, [episode.error for episode in run.episodes if episode.error]
    assert set(Counter(line["id"] for line in lines_of(run.folder)).values()) == {1}
    assert len(capd.evals.load(run.folder).episodes) == run.planned
    for episode in run.episodes:
        kinds = [line["type"] for line in run.trace(episode)]
        assert (kinds.count("prompt"), kinds.count("grade"), kinds[-1]) == (1, 1, "grade")
