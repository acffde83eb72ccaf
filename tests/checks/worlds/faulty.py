"""Tasks that each have one fault. A name begins with the kind of finding that it must get."""

import itertools
import os
import random
import time
import uuid
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

import capd
from capd.capabilities import Shell

env = capd.Environment("faulty", [Shell()])
shell = env.task(capabilities=["shell"])
nothing = env.task(capabilities=[])
HOST = Path(os.environ["HOST_FOLDER"])


class Sum(capd.Task):
    """Sound."""

    prompt = "What is the sum of the numbers in numbers.txt?"

    async def setup(self, s):
        numbers = [self.rng.randint(100, 999) for _ in range(5)]
        self.total = sum(numbers)
        await s.files.write("numbers.txt", "".join(f"{n}\n" for n in numbers))
        return await self.more(s) or self.prompt

    async def more(self, s):
        pass

    async def grade(self, s, answer):
        return float(answer.strip() == str(self.total))

    async def solve(self, s):
        return (await s.shell.run("awk '!/#/ {t += $1} END {print t}' numbers.txt")).stdout


class Product(capd.Task):
    """Sound, with a reference that needs no world."""

    async def setup(self, s):
        a, b = self.rng.randint(11, 99), self.rng.randint(11, 99)
        self.product = a * b
        return f"What is {a} times {b}?{await self.more(s) or ''}"

    async def more(self, s):
        pass

    async def grade(self, s, answer):
        return float(answer.strip() == str(self.product))

    async def solve(self, s):
        return str(self.product)


@nothing
class ReferenceOnOneSeed(Product):
    async def solve(self, s):
        return str(self.product + (self.seed == 2))


@nothing
class ReferenceRaises(Product):
    async def solve(self, s):
        raise KeyError("no such thing")


@env.task(capabilities=["shell"], max_steps=1)
class ReferenceOutOfSteps(Sum):
    async def solve(self, s):
        await s.shell.run("ls")
        return await super().solve(s)


@nothing
class NullPartly(Product):
    async def grade(self, s, answer):
        right = await super().grade(s, answer)
        return capd.Grade(parts=[capd.Part("right", right), capd.Part("brief", len(answer) < 9)])


@nothing
class NullSubstring(Product):
    async def grade(self, s, answer):
        return float(answer in str(self.product))


@nothing
class RandomAnswer(Product):
    async def grade(self, s, answer):
        return float(bool(answer))


@env.task(capabilities=["tools"])
class RandomTool(capd.Task):
    async def setup(self, s):
        self.door, self.opened = self.rng.choice(["red", "green", "blue"]), []
        return "Open the right door."

    async def grade(self, s, answer):
        return float(self.door in self.opened)

    async def solve(self, s):
        await s.tools.call("open_door", {"door": self.door, "force": 1})


@env.tool
def open_door(
    task: capd.Task, door: Literal["red", "green", "blue"], force: Annotated[int, Meta(ge=1, le=3)]
) -> str:
    """Opens a door."""
    task.opened.append(door)
    return "It is open."


@nothing
class SeedPrompt(Product):
    async def more(self, s):
        return f" Ticket {time.time_ns()}."


@nothing
class SeedCoin(Product):
    async def more(self, s):
        return random.choice([" Thanks.", " Please.", " Now.", " Soon."])


@nothing
class SeedSetOrder(Product):
    async def more(self, s):
        return " ".join({f" hint{n}" for n in range(12)})


@nothing
class SeedStored(Product):
    async def more(self, s):
        self.notes = {"tolerance": [random.random()]}


@shell
class SeedFile(Sum):
    async def more(self, s):
        await s.shell.run("mkdir -p a/b; head -c 64 /dev/urandom > a/b/noise")


@shell
class SeedFileName(Sum):
    async def more(self, s):
        await s.files.write(f"{uuid.uuid4()}.txt", "")


@shell
class SeedArchive(Sum):
    async def more(self, s):
        await s.shell.run("echo $RANDOM$RANDOM > x; tar czf x.tgz x; rm x")


@nothing
class GraderFlips(Product):
    async def grade(self, s, answer):
        return await super().grade(s, answer) * (random.random() < 0.5)


@nothing
class GraderNoisy(Product):
    async def grade(self, s, answer):
        return await super().grade(s, answer) * (1 + random.random() / 100)


@nothing
class GraderClock(Product):
    async def more(self, s):
        self.began = time.time()

    async def grade(self, s, answer):
        return await super().grade(s, answer) * (2 - (time.time() - self.began) / 100)


@nothing
class AnswerInPrompt(Product):
    async def more(self, s):
        return f" (It comes to {self.product}.)"


@nothing
class AnswerInOneRow(capd.Task):
    question: str = "What is the capital of Peru?"
    city: str = "Lima"

    async def setup(self, s):
        return [{"role": "user", "content": self.question}]

    async def grade(self, s, answer):
        return float(answer == self.city)


@nothing
class AnswerIsTheArgument(capd.Task):
    n: int = 3

    async def setup(self, s):
        return f"How many of the {self.n} letters in {'x' * self.n} are x?"

    async def grade(self, s, answer):
        return float(answer == str(self.n))


@shell
class AnswerInHiddenFile(Sum):
    async def more(self, s):
        await s.files.write(".cache/t", f"{self.total}\n")


@shell
class AnswerInTheInput(Sum):
    async def more(self, s):
        await s.shell.run(f"echo '# checksum: {self.total}' >> numbers.txt")


@shell
class AnswerThatTheGraderReads(Sum):
    async def more(self, s):
        await s.files.write("/tmp/want", str(self.total))

    async def grade(self, s, answer):
        return float(answer.strip() == await s.files.read_text("/tmp/want"))


@shell
class AnswerForAFile(Sum):
    prompt = "Write the sum of the numbers in numbers.txt to total.txt."

    async def more(self, s):
        await s.files.write("meta.json", f'{{"rows": 5, "total": {self.total}}}')

    async def grade(self, s, answer):
        return await super().grade(s, await s.files.read_text("total.txt"))

    async def solve(self, s):
        await s.files.write("total.txt", await super().solve(s))


@shell
class AnswerWithoutReference(Sum):
    solve = capd.Task.solve

    async def more(self, s):
        await s.files.write("scratch.txt", f"got {self.total}")


@shell
class AnswerToAPuzzle(Product):
    async def more(self, s):
        await s.files.write("notes.txt", str(self.product))


@shell
class AnswerThatNeverChanges(capd.Task):
    async def setup(self, s):
        await s.files.write("notes.txt", "a\nb\nc\n")
        await s.files.write("expected.txt", "3\n")
        return "How many lines has notes.txt?"

    async def grade(self, s, answer):
        return float(answer.strip() == "3")

    async def solve(self, s):
        return (await s.shell.run("wc -l < notes.txt")).stdout


COUNTER = itertools.count()
SEEN = set()
STATE = {}


@nothing
class LeakCounter(Product):
    async def more(self, s):
        return f" This is question {next(COUNTER)}."


@shell
class LeakClassAttribute(Sum):
    history: ClassVar = []

    async def more(self, s):
        self.history.append(self.total)
        await s.files.write("history.txt", str(len(self.history)))


@nothing
class LeakExpectedAnswer(Product):
    async def more(self, s):
        STATE["product"] = self.product

    async def grade(self, s, answer):
        return float(answer == str(STATE["product"]))


@nothing
class LeakThroughTheGrader(Product):
    async def grade(self, s, answer):
        if await super().grade(s, answer):
            SEEN.add(self.seed)
        return float(self.seed in SEEN)


@nothing
class LeakFromAnotherTask(Product):
    async def more(self, s):
        return f" Use base {STATE.get('base', 10)}."


@nothing
class SetsTheBase(Product):
    async def more(self, s):
        STATE["base"] = 16


@nothing
class LeakHostLog(Product):
    async def more(self, s):
        with (HOST / "log").open("a") as log:
            log.write("x")
        return f" There were {(HOST / 'log').stat().st_size} before."


@nothing
class LeakHostAnswer(Product):
    async def more(self, s):
        (HOST / "answer").write_text(str(self.product))

    async def grade(self, s, answer):
        return float(answer == (HOST / "answer").read_text())


@nothing
class ErrorOnNoAnswer(Product):
    async def grade(self, s, answer):
        return float(int(answer) == self.product)


@nothing
class ErrorInSetup(Product):
    async def more(self, s):
        return 1 / (self.seed - 1) and ""
