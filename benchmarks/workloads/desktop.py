"""A 1280 x 800 desktop, with a terminal full of words that are rewritten between shots."""

import asyncio
import io
import random
import string
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

import PIL.Image

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import Sampler

SIZE = (1280, 800)
FIFO = "words"
_COLUMNS, _LINES = 160, 50
TERMINAL = ["xterm", "-geometry", f"{_COLUMNS}x{_LINES}", "-e", "sh", "-c", f"exec cat <> {FIFO}"]

_OPENING_SECONDS, _DRAWING_SECONDS = 0.5, 0.025
_TOP_LEFT = "\x1b[H"


class Desktop(NamedTuple):
    show: Callable[[str], Awaitable[object]]
    """Writes to `FIFO`."""
    png: Callable[[], Awaitable[bytes]]


class Adapter(Protocol):
    def serve(self) -> AbstractAsyncContextManager[Desktop]:
        """Starts a server in a new process, with `TERMINAL` on its desktop."""


async def desktop_png(adapter: Adapter) -> Series:
    sampler, rng, shots = Sampler(seconds=5), random.Random(0), []
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(1000)]
    async with adapter.serve() as desktop:
        await desktop.show(_TOP_LEFT)
        await asyncio.sleep(_OPENING_SECONDS)
        for _ in sampler:
            lines = (" ".join(rng.choices(words, k=54))[: _COLUMNS - 1] for _ in range(_LINES))
            await desktop.show(_TOP_LEFT + "\n".join(lines))
            await asyncio.sleep(_DRAWING_SECONDS)
            with sampler.timed():
                png = await desktop.png()
            shots.append(hash(png))
    image = PIL.Image.open(io.BytesIO(png))
    image.load()
    check((image.format, image.size) == ("PNG", SIZE), f"That is a {image.format} of {image.size}.")
    # On a busy machine, the terminal may now and then not have drawn in time.
    check(len(set(shots)) >= 0.9 * len(shots), "The screenshots did not follow the screen.")
    return {AS_SHIPPED: sampler.samples}
