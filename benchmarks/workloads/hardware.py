"""A physical arm's timing, as the emulator's bus sees it."""

import asyncio
import itertools
import random
import time
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from benchmarks.results import AS_SHIPPED, Series, check
from benchmarks.workloads.sampling import amount

_PERIOD = 0.02
_STOPS, _KILLS = 15, 5
_LOAD_SESSIONS = 4
_LOAD_SECONDS = 12
_QUIET_SECONDS = 0.7  # longer than the watchdog, whose hold is a write too


class Arm(Protocol):
    """The times are of `time.monotonic`."""

    def writes(self, since: float) -> list[float]:
        """When a servo was written to."""

    def ticks(self, since: float) -> list[float]:
        """When the driver read all the servos."""

    async def sway(self, seconds: float) -> int:
        """Plays one chunk, and gives the number of actions that were sent."""

    async def stop(self) -> None: ...

    async def clear(self) -> None: ...

    async def swaying_client(self) -> asyncio.subprocess.Process:
        """Another process, which plays a long chunk."""

    async def load(self) -> None:
        """Opens a shell session, works in it and closes it."""


class Adapter(Protocol):
    def serve(self) -> AbstractAsyncContextManager[Arm]: ...


async def stop_to_hold(adapter: Adapter) -> Series:
    samples = []
    async with adapter.serve() as arm:
        for _ in range(amount(_STOPS)):
            chunk = asyncio.create_task(arm.sway(60))
            await _in_motion(arm)
            asked = time.monotonic()
            await arm.stop()
            samples.append(max(time.monotonic() - asked, await _last_write(arm, asked)))
            check(await chunk < 60 / _PERIOD, "The stop did not cut the chunk short.")
            await arm.clear()
    return {AS_SHIPPED: samples}


async def kill_to_hold(adapter: Adapter) -> Series:
    samples = []
    async with adapter.serve() as arm:
        for _ in range(amount(_KILLS)):
            client = await arm.swaying_client()
            await _in_motion(arm)
            killed = time.monotonic()
            client.kill()
            await client.wait()
            samples.append(await _last_write(arm, killed))
    return {AS_SHIPPED: samples}


async def tick_error(adapter: Adapter) -> Series:
    async def load(arm: Arm) -> None:
        while not chunk.done():
            await arm.load()

    def errors(times: list[float]) -> list[float]:
        inside = [when for when in times if when < ended]
        return [abs(b - a - _PERIOD) for a, b in itertools.pairwise(inside)]

    async with adapter.serve() as arm:
        chunk = asyncio.create_task(arm.sway(seconds := amount(_LOAD_SECONDS)))
        await _in_motion(arm)
        began = time.monotonic()
        loads = asyncio.gather(*[load(arm) for _ in range(_LOAD_SESSIONS)])
        check(await chunk == round(seconds / _PERIOD), "The chunk was cut short.")
        ended = time.monotonic()
        await loads
        return {AS_SHIPPED: errors(arm.ticks(began)), "between goals": errors(arm.writes(began))}


async def _in_motion(arm: Arm) -> None:
    """Returns at any moment of a period."""
    since = time.monotonic()
    while len(arm.writes(since)) < 10:
        check(time.monotonic() < since + 30, "The arm does not move.")
        await asyncio.sleep(0.05)
    await asyncio.sleep(random.uniform(0, _PERIOD))


async def _last_write(arm: Arm, since: float) -> float:
    while time.monotonic() - (last := max(arm.writes(since), default=since)) < _QUIET_SECONDS:
        check(last < since + 10, "The arm goes on moving.")
        await asyncio.sleep(0.1)
    return last - since
