"""cua's screenshots."""

import base64
import contextlib
from collections.abc import AsyncIterator

from benchmarks import bare_desktop
from benchmarks.products.cua.shell import on_this_display
from benchmarks.workloads.desktop import Desktop


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Desktop]:
    async with bare_desktop.with_terminal(), on_this_display() as server:

        async def png() -> bytes:
            return base64.b64decode((await server.call("screenshot"))["image_data"])

        yield Desktop(bare_desktop.show, png)
