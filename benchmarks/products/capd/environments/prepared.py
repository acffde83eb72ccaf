"""A task that prepares nothing, and one that prepares 1 GB."""

import capd
from capd.capabilities import Shell

env = capd.Environment("bench", [Shell()])


@env.task
class Empty(capd.Task):
    async def setup(self, s: capd.Session) -> str:
        return "Look around."

    async def grade(self, s: capd.Session, answer: str) -> float:
        return 0.0


@env.task(prepare_network="closed")
class Large(Empty):
    async def prepare(self, s: capd.Session) -> None:
        write = "head -c 1000000 /dev/urandom > $((n % 10))/$n"
        await s.shell.run(f"mkdir {{0..9}}; for n in {{1..1000}}; do {write}; done", timeout=600)
