"""A session's physical arm, in the daemon: its turn, and the end of motion that has no caller."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from capd.capabilities.robot.hardware.serving import SharedArm
from capd.capabilities.robot.loan import Loan
from capd.capabilities.robot.service import RobotService
from capd.core import errors
from capd.core.capability import Caller, World
from capd.core.encoded import Encoded
from capd.core.role import Role
from capd.protos import robot_pb2 as pb

_LOOK_SECONDS = 0.01
_SILENT_SECONDS = 2.0
_SILENT_LOOKS = 10  # after a stall of the daemon's own, renewals are waiting to be read


class ArmService(RobotService):
    def __init__(self, loan: Loan, arm: SharedArm, world: World, watchdog: float) -> None:
        super().__init__(loan)
        self._arm = arm
        self._world = world
        self._grace = watchdog / 2  # for a client to connect again. The arm holds in the rest
        self._place: asyncio.Event | None = None
        self._has_arm = False
        self._taking_over = asyncio.Lock()
        self._moving = 0
        self._halting: set[asyncio.Task[None]] = set()

    async def take_turn(self) -> None:
        if self._has_arm:
            return
        self._place = self._place or self._arm.join()
        with self._world.waiting():
            await self._place.wait()
        async with self._taking_over:
            if not self._has_arm:
                await self._arm.ask("hand_over")
                self._has_arm = True

    async def ready(self) -> None:
        """A stop that was none of this session's doing must not become its agent's zero."""
        if self._has_arm and (stop := (await self._arm.ask("state"))["stopped"]) and stop["fault"]:
            raise errors.Unavailable(stop["message"])

    async def reset(self, request: pb.RobotResetRequest, caller: Caller) -> Encoded:
        if all(option.name != "home" for option in request.options.fields):
            request.options.fields.add(name="home").value.flag = True
        async with self._in_motion(caller, droppable=False):
            return await super().reset(request, caller)

    async def observe(self, request: pb.RobotObserveRequest, caller: Caller) -> Encoded:
        await self.take_turn()
        return await super().observe(request, caller)

    async def state(self, request: pb.RobotStateRequest, caller: Caller) -> Encoded:
        await self.take_turn()
        return await super().state(request, caller)

    async def step(self, request: pb.RobotStepRequest, caller: Caller) -> Encoded:
        async with self._in_motion(caller):
            return await super().step(request, caller)

    async def play(self, request: pb.RobotPlayRequest, caller: Caller) -> Encoded:
        async with self._in_motion(caller):
            return await super().play(request, caller)

    async def stop(self, request: pb.RobotStopRequest, caller: Caller) -> pb.RobotStopResponse:
        if self._arm.free or (self._place and self._place.is_set()):
            await self.take_turn()
        elif caller.role is Role.AGENT:
            raise errors.WrongState("Another session has the arm, and an agent stops only its own.")
        await self._arm.ask("stop", reason=self._stop_reason(request, caller))
        return pb.RobotStopResponse()

    async def clear_stop(
        self, request: pb.RobotClearStopRequest, caller: Caller
    ) -> pb.RobotClearStopResponse:
        if await self._arm.start():
            await self._loan.close()  # its worker's line led to the driver that died
        await self._arm.ask("clear")
        return pb.RobotClearStopResponse()

    async def close(self) -> None:
        try:
            await self._bar("the session ended", keep_grip=False)
            for halting in self._halting:
                halting.cancel()
            await super().close()
        finally:
            if self._place:
                self._arm.leave(self._place)

    async def _why_stopped(self) -> str:
        stop = (await self._arm.ask("state"))["stopped"]
        return stop["reason"] if stop else ""

    async def _halt(self, reason: str) -> None:
        await asyncio.shield(self._begin_halt(reason))

    def _begin_halt(self, reason: str) -> "asyncio.Task[None]":
        """The driver holds first, since the worker may be busy, with a reset for example."""
        halt_worker = super()._halt

        async def halt() -> None:
            await self._bar(reason, keep_grip=True)
            await halt_worker(reason)

        self._halting.add(task := asyncio.create_task(halt()))
        task.add_done_callback(self._halting.discard)
        return task

    async def _bar(self, reason: str, *, keep_grip: bool) -> None:
        if self._has_arm:
            with contextlib.suppress(errors.Crashed):  # then nothing moves either
                await self._arm.ask("bar", reason=reason, keep_grip=keep_grip)

    @contextlib.asynccontextmanager
    async def _in_motion(self, caller: Caller, droppable: bool = True) -> AsyncIterator[None]:
        """The driver takes goals from here on, until a halt."""
        await self.take_turn()
        while self._halting:  # or what it is cutting short could go on
            await asyncio.wait(self._halting)
        if caller.disconnected_for > self._grace:
            raise errors.Unavailable("The caller's connection was lost. Nothing moved.")
        watch = asyncio.create_task(self._watch(caller))
        self._moving += 1
        try:
            await self._arm.ask("allow")
            yield
        except asyncio.CancelledError:
            if self._moving == 1 or not droppable:  # otherwise the next chunk takes over
                self._begin_halt("the call was cancelled")
            raise
        finally:
            self._moving -= 1
            watch.cancel()

    async def _watch(self, caller: Caller) -> None:
        silent_looks = 0
        while caller.disconnected_for <= self._grace and silent_looks < _SILENT_LOOKS:
            await asyncio.sleep(_LOOK_SECONDS)
            silent = caller.silent_for > _SILENT_SECONDS and not caller.in_tool
            silent_looks = silent_looks + 1 if silent else 0
        how = "fell silent" if silent_looks else "lost its connection"
        self._begin_halt(f"the watchdog held the arm, as the client {how}")
