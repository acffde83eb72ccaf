"""The soak's episodes. Each checks its own result."""

import asyncio
import contextlib

import capd
from tests.reliability.leftovers import require

_COPY = "cp note copy"


async def plain(s):
    await s.as_agent().shell.run(_COPY)


async def tools(s):
    async with capd.harnesses.attach(s.as_agent()) as kit:
        word = (await kit.call("word", {})).text
        await kit.call("bash", {"command": f"printf {word} > copy"})


async def streams(s):
    process = await s.as_agent().shell.spawn(f"{_COPY}; echo done; sleep 600")
    async with contextlib.aclosing(process.output()) as output:
        await anext(output)
    async for _ in s.trace():
        pass


async def forked(s):
    checkpoint = await s.checkpoint()
    async with s.fork(checkpoint) as child:
        await plain(child)
        require((await child.grade()).reward == 1, "a fork scored 0")
    await s.shell.run("rm note")
    await s.restore(checkpoint)
    await plain(s)


async def blundering(s):
    with contextlib.suppress(capd.FileNotFound):
        await s.as_agent().files.read("absent")
    await s.as_agent().shell.run("sleep 600", timeout=0.02)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(s.as_agent().shell.run("sleep 600"), 0.02)
    await plain(s)


_UNUSUAL = [
    ("plain", tools),
    ("roomed", plain),
    ("prepared", plain),
    ("prepared", forked),
    ("plain", streams),
    ("plain", blundering),
]
_ROUND = 25  # odd, so that each kind comes by each of two routes


async def play(daemon, number):
    task, act = _UNUSUAL[at] if (at := number % _ROUND) < len(_UNUSUAL) else ("plain", plain)
    async with daemon.session(number) as s:
        await s.start(task)
        await act(s)
        grade = await s.grade()
    require(
        grade.reward == 1, f"episode {number} ({task}, {act.__name__}) scored 0: {grade.reason}"
    )
