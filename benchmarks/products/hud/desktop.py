"""hud's screenshots, straight from the VNC port, which spares it the tunnel."""

import contextlib
from collections.abc import AsyncIterator

from hud.capabilities import Capability
from hud.capabilities.rfb import RFBClient

from benchmarks import bare_desktop, processes
from benchmarks.workloads.desktop import Desktop


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Desktop]:
    port = processes.free_port()
    async with bare_desktop.with_terminal(port):
        screen = await RFBClient.connect(Capability.rfb(url=f"rfb://127.0.0.1:{port}"))

        async def png() -> bytes:
            return (await screen.screenshot_png())[0]

        yield Desktop(bare_desktop.show, png)
        await screen.close()
