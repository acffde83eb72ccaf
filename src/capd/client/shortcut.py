"""The caller's end of `capd.daemon.shortcut`."""

import asyncio
import socket

from capd.core.frame_stream import FrameStream

_MAX_IDLE = 64
_PATIENCE_SECONDS = 10.0


class Shortcut:
    """Lanes to a daemon that this process launched, for one event loop."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._idle: list[FrameStream] = []
        self._busy: set[FrameStream] = set()

    async def exchange(self, frame: bytes) -> bytes | None:
        """The answer, or None if the call should be sent again, through gRPC."""
        lane = self._idle.pop() if self._idle else await self._open()
        if lane is None:
            return None
        reply = None
        self._busy.add(lane)
        # Only gRPC's pings tell a frozen daemon from a slow call, so a long wait moves there.
        patience = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, lane.abort)
        try:
            lane.send(frame)
            reply = await lane.receive()
            return reply
        finally:
            patience.cancel()
            self._busy.discard(lane)
            if reply is not None and len(self._idle) < _MAX_IDLE:
                self._idle.append(lane)
            else:
                lane.abort()

    def drop(self) -> None:
        while self._idle:
            self._idle.pop().abort()
        for lane in list(self._busy):
            lane.abort()

    async def _open(self) -> FrameStream | None:
        line = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        if line.connect_ex(f"\0{self._name}"):
            line.close()
            return None
        return (await asyncio.get_running_loop().create_unix_connection(FrameStream, sock=line))[1]
