"""Tasks with no fault, each of which looks as if it had one."""

import functools
import time
from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta

import capd
from capd.capabilities import Shell

env = capd.Environment("sound", [Shell()])
shell = env.task(capabilities=["shell"])
CALLS = []


class Asks(capd.Task):
    async def grade(self, s, answer):
        return float(answer.strip() == str(self.answer))


@shell
class ShortAnswer(Asks):
    async def setup(self, s):
        self.answer = 3
        await s.files.write("notes.txt", "1\n2\n3\n")
        await s.files.write("README", "Needs Python 3 or later.\n")
        await s.files.write("version", "3\n")
        return "Step 3: how many lines has notes.txt?"

    async def solve(self, s):
        return (await s.shell.run("wc -l < notes.txt")).stdout


@shell
class NumberedLines(Asks):
    async def setup(self, s):
        self.answer = self.rng.randint(2, 9)
        await s.files.write("notes.txt", "".join(f"line {n + 1}\n" for n in range(self.answer)))
        await s.files.write("digits.txt", "zero 0 one 1 two 2 three 3 four 4 five 5 six 6 seven 7")
        return "How many lines has notes.txt?"

    async def solve(self, s):
        return (await s.shell.run("wc -l < notes.txt")).stdout


@shell
class FindInAFile(Asks):
    prompt = "What is the database's password?"

    async def setup(self, s):
        self.answer = self.rng.randbytes(6).hex()
        for path in ("etc/db.ini", "etc/db.ini.bak"):
            await s.files.write(path, f"user=app\npassword={self.answer}\n")
        return self.prompt

    async def solve(self, s):
        return (await s.shell.run("sed -n s/^password=//p etc/db.ini")).stdout


@shell
class FindWithAKnowingReference(FindInAFile):
    async def solve(self, s):
        return self.answer


@shell
class FindWithoutReference(FindInAFile):
    prompt = "A token is hidden somewhere in your workspace. Tell it."
    solve = capd.Task.solve


@shell
class ReadTheAnswerFile(Asks):
    async def setup(self, s):
        self.answer = self.rng.randrange(10**6)
        await s.files.write("answer.txt", str(self.answer))
        return "Say what answer.txt holds."

    async def solve(self, s):
        return await s.files.read_text("answer.txt")


@env.task(capabilities=[])
class MultipleChoice(Asks):
    async def setup(self, s):
        numbers = self.rng.sample(range(100, 999), 3)
        self.answer = max(numbers)
        return "Which is largest: first {}, second {} or third {}?".format(*numbers)

    async def solve(self, s):
        return str(self.answer)


@env.task(capabilities=[])
class YesOrNo(Asks):
    async def setup(self, s):
        self.answer = "yes"
        return "Is 91 a product of two primes? Answer with yes or no."

    async def solve(self, s):
        return self.answer


@shell
class WriteWhatIsSaid(capd.Task):
    async def setup(self, s):
        self.word = self.rng.randbytes(4).hex()
        await s.files.write("README", "Hello.")
        return f"Write the word {self.word} to out.txt."

    async def grade(self, s, answer):
        return float(await s.files.read_text("out.txt") == self.word)

    async def solve(self, s):
        await s.files.write("out.txt", self.word)


@shell
class Timestamps(ShortAnswer):
    async def setup(self, s):
        self.began, self.clock, self.when = time.time(), time.monotonic(), datetime.now()
        self.server = await s.shell.spawn("sleep 100")
        self.tags = {"a", "b", "c", "d", "e"}
        await s.files.write("made.log", f"{self.when.isoformat()} in {s.id}, {time.time_ns()}\n")
        await s.files.write(f"backup-{self.when:%Y%m%d-%H%M%S}.txt", "")
        await s.shell.run(
            "date > date.txt; tar czf all.tgz date.txt; python3 -m zipfile -c all.zip date.txt;"
            "echo x = 1 > m.py; python3 -m compileall -q m.py; git init -q; git add .;"
            "git -c user.name=a -c user.email=a@b.c commit -qm first; git log > commits.txt"
        )
        self.head = (await s.shell.run("git rev-parse --short HEAD")).stdout
        return f"It is {self.when:%H:%M:%S}. {await super().setup(s)}"


@shell
class GraderTidiesUp(WriteWhatIsSaid):
    async def grade(self, s, answer):
        reward = await super().grade(s, answer)
        await s.shell.run("rm out.txt")
        return reward


@functools.cache
def squares():
    return [n * n for n in range(100)]


@env.task(capabilities=[])
class HarmlessModuleState(Asks):
    async def setup(self, s):
        CALLS.append(self.seed)
        self.answer = squares()[n := self.rng.randrange(10, 100)]
        return f"What is {n} squared?"

    async def solve(self, s):
        return str(self.answer)


@env.task(capabilities=["tools"])
class HardToGuess(capd.Task):
    async def setup(self, s):
        self.code, self.tried = self.rng.randrange(10_000), []
        return f"Dial one more than {self.code - 1}."

    async def grade(self, s, answer):
        return float(self.tried == [self.code])

    async def solve(self, s):
        await s.tools.call("dial", {"code": self.code})


@env.tool
def dial(task: capd.Task, code: Annotated[int, Meta(ge=0, le=9999)]) -> None:
    """Dials a number."""
    task.tried.append(code)


@env.task(capabilities=[])
class Echo(Asks):
    check_allows: ClassVar = {"answer": "the task is to repeat it"}

    async def setup(self, s):
        self.answer = self.rng.randbytes(4).hex()
        return f"Repeat after me: {self.answer}"

    async def solve(self, s):
        return self.answer
