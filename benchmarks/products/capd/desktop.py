"""capd's screenshots. Each is captured and encoded afresh, and kept in the trace."""

import contextlib
from collections.abc import AsyncIterator

from benchmarks.products.capd.launching import agent_at
from benchmarks.workloads.desktop import FIFO, TERMINAL, Desktop


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[Desktop]:
    async with agent_at("desktop.py", "look") as s:
        await s.shell.run(["mkfifo", FIFO])
        await s.desktop.launch(TERMINAL)

        async def png() -> bytes:
            return (await s.desktop.screenshot()).data

        yield Desktop(lambda text: s.shell.run(f"cat > {FIFO}", stdin=text), png)
