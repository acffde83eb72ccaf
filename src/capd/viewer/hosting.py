"""Running a web application from a command, until that is stopped."""

import asyncio
import contextlib
import signal
import socket
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from capd.core import errors


def listen(host: str, port: int, remedy: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise errors.Unavailable(f"Cannot listen on port {port}: {cause}. {remedy}") from None


async def host(
    app: ASGIApp, listener: socket.socket, announce: Callable[[], None], **settings: Any
) -> None:
    """Until SIGINT or SIGTERM. `settings` are uvicorn's."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
        **settings,
    )
    server = _Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, server.handle_exit, number, None)
    announce()
    await server.serve([listener])


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again, and a stop is how such a command ends."""
        yield
