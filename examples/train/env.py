"""A task small enough to learn on a CPU: find a note with a tool, and say the code that it holds.

The code is drawn anew for each session and is never in the prompt, so only the tool leads to it.
"""

import json
import random

import capd
from capd.capabilities import Shell

env = capd.Environment("notes", [Shell()])

NAMES = """
    anchor apple attic bakery bank barn basement basket bell bench bicycle boat book bottle box
    bridge bus cabin cabinet camera candle castle cave cellar chair chest church clock closet
    cloud coat computer cottage crate cupboard desk drawer drum elevator engine factory farm fence
    forest freezer fridge gallery garage garden gate guitar gym hall hammer hangar harbor horse
    hospital hotel house hut island jacket kettle king kiosk kitchen lab ladder lake lamp laptop
    library lighthouse lobby locker mailbox market mill mirror motel museum office oven palace
    pantry park phone piano pillow pool porch printer queen radio river rocket roof safe school
    shed shelter ship shop stable stadium station studio suitcase table tablet temple tent theater
    tower train truck tunnel van vault
""".split()  # noqa: SIM905
QUESTIONS = [
    "What is the {} code?",
    "Tell me the code for the {}.",
    "I need the {} code.",
    "Which code opens the {}?",
]
# A model of 135M parameters hardly ever calls a tool unless it has seen it done.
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
