"""A task small enough to learn on a CPU: find a note with a tool, and say the code that it holds.

The code is drawn anew for each session and is never in the prompt, so only the tool leads to it.
"""

import json
import random

import capd
from capd.capabilities import Shell

env = capd.Environment("notes", [Shell()])

NAMES = """
    anchor apple attic barn basket bicycle boat bridge cabin camera candle castle cellar chair
    clock cloud coat desk drum engine farm fence forest garage garden gate guitar hammer harbor
    horse island jacket kettle king kitchen ladder lake lamp library locker market mirror office
    oven piano pillow queen radio river rocket safe school shed shop station suitcase table tower
    train truck
""".split()  # noqa: SIM905
QUESTIONS = [
    "What is the {} code?",
    "Tell me the code for the {}.",
    "I need the {} code.",
    "Which code opens the {}?",
]
# A model of 135M parameters never calls a tool unless it has seen it done.
CALL = {"name": "read", "arguments": json.dumps({"name": "door"})}
EXAMPLE = [
    {"role": "user", "content": "What is the door code?"},
    {"role": "assistant", "tool_calls": [{"id": "shown", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "shown", "content": "52"},
    {"role": "assistant", "content": "52"},
]


@env.tool
async def read(s: capd.Session, name: str) -> str:
    """Gives the text of a note."""
    if name not in NAMES:
        raise capd.NotFound("No such note.")
    return (await s.files.read(name)).decode()


@env.task(capabilities=["tools"])
class Code(capd.Task):
    name: str = "lamp"

    async def setup(self, s):
        rng = random.Random(f"{self.rng.random()} {self.name}")  # rows share seeds, but not codes
        self.code = str(rng.randrange(100, 1000))
        await s.files.write(self.name, self.code)
        return [*EXAMPLE, {"role": "user", "content": rng.choice(QUESTIONS).format(self.name)}]

    async def grade(self, s, answer):
        return answer.strip() == self.code

    async def solve(self, s):
        return (await s.tools.call("read", {"name": self.name})).text


tasks = [Code(name=name) for name in NAMES]
