"""A desktop as hud's authors wire one up: they start it, and publish its VNC port."""

import socket
from collections.abc import AsyncGenerator

import hud
from hud.capabilities import Capability

from benchmarks.products.bare_x.desktop_start import BareDesktop
from benchmarks.workloads.desktop import TERMINAL

NAME = "desktop"
TASK = "look"

env = hud.Environment(NAME)
_desktop = BareDesktop()


@env.initialize
async def start() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    await _desktop.start("-rfbport", str(port))
    await _desktop.run(*TERMINAL)
    env.add_capability(Capability.rfb(url=f"rfb://127.0.0.1:{port}"))


@env.shutdown
async def stop() -> None:
    await _desktop.aclose()


@env.template(id=TASK)
async def look() -> AsyncGenerator[str | float, str]:
    yield "Look at the screen."
    yield 0.0
