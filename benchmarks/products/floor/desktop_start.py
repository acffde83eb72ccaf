"""The bare start ends when the window manager says that it is up. No screenshot is taken."""

import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager

from benchmarks.bare_desktop import BareDesktop
from benchmarks.workloads.desktop_start import Start


@contextlib.asynccontextmanager
async def _fresh() -> AsyncIterator[Start]:
    async with BareDesktop() as desktop:
        yield desktop.start


def serve() -> AbstractAsyncContextManager[Callable[[], AbstractAsyncContextManager[Start]]]:
    return contextlib.nullcontext(_fresh)
