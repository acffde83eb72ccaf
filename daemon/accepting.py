"""The connections that come to a listening socket."""

import asyncio
import socket
from collections.abc import AsyncIterator

_RETRY_SECONDS = 0.05


async def accepted(listener: socket.socket) -> AsyncIterator[socket.socket]:
    listener.setblocking(False)
    while True:
        try:
            line, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # out of descriptors, for now
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            yield line
