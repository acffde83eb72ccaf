"""The bare start ends when the window manager says that it is up. No screenshot is taken."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager

from benchmarks.results import check
from benchmarks.workloads.desktop_start import Start

_SERVER = "Xvnc -displayfd 1 -geometry 1280x800 -depth 24 -extension GLX -SecurityTypes None"


class BareDesktop(contextlib.AsyncExitStack):
    _display = ""

    async def start(self, *options: str) -> None:
        number = await self._until_it_speaks(*_SERVER.split(), "-localhost", *options)
        self._display = f":{number}"
        await self._until_it_speaks("openbox", "--sm-disable", "--startup", "echo up")

    async def run(self, *argv: str) -> asyncio.subprocess.Process:
        env = {**os.environ, "DISPLAY": self._display}
        process = await asyncio.create_subprocess_exec(
            *argv, env=env, stdout=asyncio.subprocess.PIPE
        )
        self.push_async_callback(process.wait)
        self.callback(process.terminate)
        return process

    async def _until_it_speaks(self, *argv: str) -> str:
        line = await (await self.run(*argv)).stdout.readline()
        check(line, f"{argv[0]} did not start.")
        return line.decode().strip()


@contextlib.asynccontextmanager
async def _fresh() -> AsyncIterator[Start]:
    async with BareDesktop() as desktop:
        yield lambda: desktop.start("-rfbport", "-1")


def serve() -> AbstractAsyncContextManager[Callable[[], AbstractAsyncContextManager[Start]]]:
    return contextlib.nullcontext(_fresh)
