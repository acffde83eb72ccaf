"""The daemon's one arm: its driver's process, and the sessions that wait for it."""

import asyncio
import contextlib
import functools
import logging
import signal
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capd.capabilities.robot import orders
from capd.capabilities.robot.hardware import channel
from capd.capabilities.robot.hardware.places import driver_gone, private_address
from capd.core import errors
from capd.core.capability import Host, Worker

if TYPE_CHECKING:
    from capd.capabilities.robot.capability import Robot

_START_SECONDS = 60.0
_SHUT_DOWN_SECONDS = 13.0  # parking may take 8, and each write that a servo ignores up to 1 more
_log = logging.getLogger("capd")
_served: set["SharedArm"] = set()  # a process has one handler for a signal


class SharedArm:
    def __init__(self, host: Host, key: str) -> None:
        self._host = host
        self._key = key
        self._driver: Worker | None = None
        self._starting = asyncio.Lock()
        self._line: list[asyncio.Event] = []
        self._errands: set[asyncio.Task[None]] = set()

    @property
    def free(self) -> bool:
        return not self._line

    def join(self) -> asyncio.Event:
        """A place at the end of the queue. It is set when it is the first."""
        self._line.append(place := asyncio.Event())
        self._line[0].set()
        return place

    def leave(self, place: asyncio.Event) -> None:
        self._line.remove(place)
        if self._line:
            self._line[0].set()

    async def ask(self, order: str, **arguments: Any) -> channel.Message:
        where = private_address(self._key)
        return await channel.ask_once(where, driver_gone(), order, key=self._key, **arguments)

    async def start(self) -> bool:
        """False if the driver was running already."""
        async with self._starting:
            if self._driver and self._driver.alive:
                with contextlib.suppress(errors.Crashed):  # a caller may hear of a death first
                    await self.ask("state")
                    return False
                self._driver.kill()
            work = functools.partial(_drive, self._host.folder)
            self._driver = driver = await self._host.start_worker("the arm's driver", work)
            try:
                async with asyncio.timeout(_START_SECONDS):
                    orders.body_of(await driver.request(b"?"))
            except TimeoutError:
                raise errors.Timeout(f"The arm did not open in {_START_SECONDS:g} s.") from None
            except errors.Error:
                driver.kill()
                raise
            return True

    def stop_on_signal(self) -> None:
        async def stop() -> None:
            with contextlib.suppress(errors.Crashed):  # then nothing moves either
                await self.ask("stop", reason="the daemon got SIGUSR1")

        self._errands.add(task := asyncio.create_task(stop()))
        task.add_done_callback(self._errands.discard)

    async def shut_down(self) -> None:
        try:
            await self.ask("shut_down", seconds=_SHUT_DOWN_SECONDS)
        except errors.Error as error:
            _log.error("capd: %s", error)
        finally:
            if self._driver:
                self._driver.kill()


@contextlib.asynccontextmanager
async def shared_arm(host: Host, key: str) -> AsyncIterator[SharedArm]:
    arm = SharedArm(host, key)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, _stop_every_arm)
    await arm.start()
    _served.add(arm)
    try:
        yield arm
    finally:
        await arm.shut_down()
        _served.discard(arm)


def _stop_every_arm() -> None:
    for arm in _served:
        arm.stop_on_signal()


def _drive(folder: Path, robot: "Robot", daemon: socket.socket) -> None:
    from capd.capabilities.robot.hardware.process import drive  # keeps NumPy out of the daemon

    assert robot._arm is not None
    drive(folder, robot._arm, daemon)
