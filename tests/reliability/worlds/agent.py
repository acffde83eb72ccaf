"""Plays tally.py, and keeps a journal in $TALLY_FOLDER.

One episode, the victim, goes on acting until the file `struck` is there, and then acts once more.
"""

import asyncio
import contextlib
import itertools
import json
import os
import time
from pathlib import Path

import capd

FOLDER = Path(os.environ["TALLY_FOLDER"])
WHERE = os.environ["TALLY_IN"]
VICTIM = int(os.environ.get("TALLY_VICTIM", -1))
COUNT = "new Promise(done => setTimeout(() => done(window.tally = (window.tally ?? 0) + 1), 300))"

_episodes = itertools.count()


def note(event, **fields):
    with (FOLDER / "journal").open("a") as journal:
        journal.write(json.dumps({"event": event, "time": time.monotonic(), **fields}) + "\n")


async def play(s, prompt):
    note("began", seed=int(prompt))
    async with contextlib.AsyncExitStack() as stack:
        act = await _action(s, stack)
        await act(1)
        if next(_episodes) != VICTIM:
            return "1"
        await s.shell.spawn("exec -a victim sleep 600")
        note("ready", seed=int(prompt))
        try:
            for count in itertools.count(2):
                struck = (FOLDER / "struck").exists()
                await act(count)
                if struck:
                    note("result")
                    return str(count)
        except capd.Error as error:
            note("error", kind=type(error).__name__, message=str(error))
            raise
        except asyncio.CancelledError:
            note("cancelled")
            raise


async def _action(s, stack):
    async def shell(count):
        await s.shell.run("echo >> tally; sleep 0.3")

    async def stream(count):
        process = await s.shell.spawn("echo >> tally; printf a; sleep 0.3; printf b")
        assert "".join([piece.text async for piece in process.output()]) == "ab"

    async def browser(count):
        await s.browser.evaluate(COUNT)

    async def desktop(count):
        await s.desktop.move(count, 10)
        await s.desktop.hold("shift", 0.3)

    async def both(count):
        await browser(count)
        await desktop(count)

    async def robot(count):
        await s.robot.step([0.0] * 6)
        await asyncio.sleep(0.3)  # or the scene's steps would run out

    async def tunnel(count):
        with contextlib.suppress(OSError):
            writer.write(b"+")
            if await reader.read(1):
                return
        raise capd.Unavailable("The tunnel closed.")  # all that a socket can tell

    if WHERE == "tunnel":
        endpoint = await stack.enter_async_context(s.forward(8000))
        reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port)
        stack.callback(writer.close)
    actions = (shell, stream, browser, desktop, both, robot, tunnel)
    return next(action for action in actions if action.__name__ == WHERE)
