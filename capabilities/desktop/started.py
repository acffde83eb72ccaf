"""A program on a session's desktop: its end, and what it has printed."""

import asyncio
import contextlib
from collections.abc import Callable

from capd.capabilities.shell.commands import kill
from capd.capabilities.shell.pipes import Capture, Drains
from capd.core import errors
from capd.core.sandbox import Process


class Started:
    def __init__(self, process: Process, output: Capture, drains: Drains) -> None:
        self.process = process
        self.code: int | None = None
        self._output: Capture | None = output
        self._drains = drains
        self._exit = asyncio.create_task(self._record_exit())

    def at_exit(self, call: Callable[[], None]) -> None:
        self._exit.add_done_callback(lambda _: call())

    async def ended(self, within: float | None) -> bool:
        await asyncio.wait([self._exit], timeout=within)
        return self.code is not None

    async def ending(self) -> tuple[int, str]:
        await self.ended(None)
        return await self.process.wait(), self.said()

    def said(self) -> str:
        """What it has printed. Whatever it prints later is dropped."""
        output, self._output = self._output, None
        if output is None:
            return ""
        text = output.finish().decode(errors="replace").strip()
        self._drains.adopt(output)
        return text

    def let_run(self) -> None:
        self.said()

    async def kill(self) -> None:
        self.let_run()
        await kill(self.process)

    async def _record_exit(self) -> None:
        with contextlib.suppress(errors.Error):  # the sandbox has ended
            self.code = await self.process.wait()
