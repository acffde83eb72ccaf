"""`Daemon.Calls` without gRPC, for the process that launched the daemon.

The same Call and Reply messages, each call with its own token, travel as frames on an abstract
Unix socket. gRPC's threads at both ends are most of what a small call costs.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from capd.core.frame_stream import FrameStream
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.daemon.wire import Wire


@contextlib.asynccontextmanager
async def serve_shortcut(wire: Wire, name: str) -> AsyncIterator[None]:
    lanes: dict[asyncio.Task[None], FrameStream] = {}

    async def answer(lane: FrameStream) -> None:
        while (frame := await lane.receive()) is not None:
            lane.send(await wire.reply_to(frame))

    def accept() -> FrameStream:
        lane = FrameStream(on_end=lambda: task.cancel(), limit=MAX_MESSAGE_BYTES)
        task: asyncio.Task[None] = asyncio.create_task(answer(lane))
        lanes[task] = lane
        task.add_done_callback(lanes.pop)
        return lane

    server = await asyncio.get_running_loop().create_unix_server(accept, f"\0{name}", backlog=1024)
    try:
        yield
    finally:
        server.close()
        for lane in list(lanes.values()):
            lane.abort()
