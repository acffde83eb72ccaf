"""Policy servers: ours in a process of its own, and a scripted one that stands for openpi's."""

import asyncio
import contextlib
import inspect
import re
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from websockets import ConnectionClosed
from websockets.asyncio.server import serve

from capd.harnesses.vla import protocol
from tests.support import CAPD


@contextlib.asynccontextmanager
async def scripted(reply, metadata=None):
    """`reply(observation, socket)` gives actions, a whole reply, or raw text or bytes."""
    seen = []

    async def handle(socket):
        with contextlib.suppress(ConnectionClosed):
            await socket.send(protocol.pack(metadata or {}))
            async for message in socket:
                seen.append(protocol.unpack(message))
                answer = reply(seen[-1], socket)
                answer = await answer if inspect.isawaitable(answer) else answer
                if isinstance(answer, list | np.ndarray):
                    answer = {"actions": answer}
                await socket.send(
                    protocol.pack(answer) if isinstance(answer, dict) else answer or ""
                )

    async with serve(handle, "127.0.0.1", 0) as server:
        yield SimpleNamespace(url=f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", seen=seen)


def policy_file(source):
    Path("policy.py").write_text(textwrap.dedent(source))
    return "policy.py:policy"


@contextlib.asynccontextmanager
async def served(source, *flags):
    """Gives the URL of `capd policy serve`."""
    command = [*CAPD, "policy", "serve", source, "--listen", "127.0.0.1:0", *map(str, flags)]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        while not (url := re.search(r"ws://\S+", (await process.stdout.readline()).decode())):
            assert not process.stdout.at_eof(), "the policy server did not start"
        yield url[0]
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
