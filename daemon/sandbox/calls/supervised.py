"""What every call of a sandbox stands on: the channel to its supervisor, and its pauses."""

import asyncio
import itertools
from typing import Any

from capd.daemon.sandbox.channel import Channel, descriptors


class Supervised:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._numbers = itertools.count(1)
        self._resumed: asyncio.Event | None = None  # while it is paused

    @property
    def alive(self) -> bool:
        return self.channel.ended is None

    async def _open(self, name: str, *arguments: Any) -> list[int]:
        return descriptors(await self.channel.call(name, *arguments))

    async def _pause(self) -> None:
        """Even if it fails, `_resume` must follow."""
        self._resumed = asyncio.Event()
        await self.channel.call("pause")

    def _resume(self) -> None:
        resumed, self._resumed = self._resumed, None
        self.channel.tell("resume")
        if resumed:
            resumed.set()

    async def _outwait_pause(self) -> None:
        """What began during a pause would change the files that are being copied."""
        while self._resumed:
            await self._resumed.wait()
