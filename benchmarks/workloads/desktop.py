"""A 1280 x 800 desktop with a terminal on it that keeps printing."""

import io
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import PIL.Image

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import Sampler

_PRINTING = (
    "ls -l /usr/bin | paste - - | head -50; while sleep .2; do printf $(date +%N)'\\r'; done"
)
TERMINAL = ["xterm", "-geometry", "200x56", "-e", "sh", "-c", _PRINTING]


class Adapter(Protocol):
    def serve(self) -> AbstractAsyncContextManager[Callable[[], Awaitable[bytes]]]:
        """Starts a server in a new process, with `TERMINAL` on its desktop. It gives PNGs."""


async def desktop_png(adapter: Adapter) -> Series:
    sampler, seen = Sampler(), set()
    async with adapter.serve() as screenshot:
        for _ in sampler:
            with sampler.timed():
                png = await screenshot()
            seen.add(hash(png))
    image = PIL.Image.open(io.BytesIO(png))
    check((image.format, image.size) == ("PNG", (1280, 800)), "That is no 1280 x 800 PNG.")
    check(len(seen) > 2, "The screenshots did not follow the screen.")
    return {AS_SHIPPED: sampler.samples}
