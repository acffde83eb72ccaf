"""Xvnc and Openbox started by hand, for the products that bring no desktop of their own."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.results import check
from benchmarks.workloads.desktop import FIFO, TERMINAL

_SERVER = "Xvnc -displayfd 1 -geometry 1280x800 -depth 24 -extension GLX -SecurityTypes None"
_NO_PORT = -1


class BareDesktop(contextlib.AsyncExitStack):
    """Once it has started, it is this process's `DISPLAY`."""

    async def start(self, vnc_port: int = _NO_PORT) -> None:
        server = *_SERVER.split(), "-localhost", "-rfbport", str(vnc_port)
        os.environ["DISPLAY"] = f":{await self._until_it_speaks(*server)}"
        await self._until_it_speaks("openbox", "--sm-disable", "--startup", "echo up")

    async def run(self, *argv: str) -> asyncio.subprocess.Process:
        process = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.PIPE)
        self.push_async_callback(process.wait)
        self.callback(process.terminate)
        return process

    async def _until_it_speaks(self, *argv: str) -> str:
        line = await (await self.run(*argv)).stdout.readline()
        check(line, f"{argv[0]} did not start.")
        return line.decode().strip()


@contextlib.asynccontextmanager
async def with_terminal(vnc_port: int = _NO_PORT) -> AsyncIterator[None]:
    async with BareDesktop() as desktop:
        await desktop.start(vnc_port)
        os.mkfifo(FIFO)
        await desktop.run(*TERMINAL)
        yield


async def show(text: str) -> None:
    await asyncio.to_thread(Path(FIFO).write_text, text)
