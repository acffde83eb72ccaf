"""A session's robot, in the daemon. It only relays: the work is done in `runner`."""

import asyncio
import contextlib
import itertools
from collections import deque
from typing import cast

from google.protobuf.message import Message

from capd.capabilities.robot.loan import Loan
from capd.capabilities.robot.orders import NUMBER, Order, Reply
from capd.capabilities.robot.safety.limits import stopped_error
from capd.core import errors
from capd.core.capability import Caller, Service
from capd.core.encoded import Encoded
from capd.core.image import Image
from capd.core.pane import Pane
from capd.core.saved import Saved
from capd.protos import robot_pb2 as pb
from capd.protos import watch_pb2

_PREDECESSOR_SECONDS = 1.0


class RobotService(Service):
    def __init__(self, loan: Loan) -> None:
        self._loan = loan
        self._motions = itertools.count()
        self._queueing = asyncio.Condition()
        self._tickets: deque[int] = deque(maxlen=64)
        self._stopped = ""  # why, until it is cleared
        self._stops = 0

    async def spec(self, request: pb.RobotSpecRequest, caller: Caller) -> Encoded:
        return await self._relay(Order.SPEC, request)

    async def reset(self, request: pb.RobotResetRequest, caller: Caller) -> Encoded:
        return await self._relay(Order.RESET, request)

    async def observe(self, request: pb.RobotObserveRequest, caller: Caller) -> Encoded:
        return await self._relay(Order.OBSERVE, request)

    async def state(self, request: pb.RobotStateRequest, caller: Caller) -> Encoded:
        state = await self._relay(Order.STATE, request)
        if reason := await self._why_stopped():
            more = pb.RobotState(stopped=reason).SerializeToString()
            return Encoded(memoryview(bytes(state.data) + more))
        return state

    async def step(self, request: pb.RobotStepRequest, caller: Caller) -> Encoded:
        self._require_unstopped(self._stops)
        motion = NUMBER.pack(next(self._motions))
        try:
            reply = await self._loan.ask(Order.STEP, motion + request.SerializeToString())
            return reply if isinstance(reply, Encoded) else await self._see_through(motion, reply)
        except BaseException:
            self._loan.tell(Order.DROP, motion)  # its action does not outlive the call
            raise

    async def play(self, request: pb.RobotPlayRequest, caller: Caller) -> Encoded:
        self._require_unstopped(stops := self._stops)
        motion = NUMBER.pack(next(self._motions))
        try:
            async with self._queueing:
                await self._await_predecessor(request)
                length = await self._loan.ask(Order.LOAD, motion + request.SerializeToString())
                self._require_unstopped(stops)
                allowed = caller.take_steps(*NUMBER.unpack(cast(bytes, length)))
                reply = await self._loan.ask(Order.PLAY, motion + NUMBER.pack(allowed))
            step = await self._see_through(motion, reply)
        except BaseException:
            self._loan.tell(Order.DROP, motion)
            raise
        played = pb.RobotStep.FromString(bytes(step.traced or step.data)).steps
        caller.return_steps(allowed - played)  # the episode may end within the chunk
        return step

    async def stop(self, request: pb.RobotStopRequest, caller: Caller) -> pb.RobotStopResponse:
        self._stopped = self._stopped or self._stop_reason(request, caller)
        self._stops += 1
        await self._halt(f"the robot was stopped: {self._stopped}")
        return pb.RobotStopResponse()

    async def clear_stop(
        self, request: pb.RobotClearStopRequest, caller: Caller
    ) -> pb.RobotClearStopResponse:
        self._stopped = ""
        return pb.RobotClearStopResponse()

    async def glance(self) -> list[Pane]:
        if not self._loan.taken:
            return []
        seen = watch_pb2.GlanceResponse.FromString(cast(bytes, await self._loan.ask(Order.GLANCE)))
        return [Pane(pane.title, Image._from_wire(pane.image)) for pane in seen.panes]

    async def save(self) -> Saved:
        state = cast(bytes, await self._loan.ask(Order.SAVE)) if self._loan.in_use else b""
        return Saved(
            (state, self._stopped),
            size=len(state),
            holds="the whole simulation, and the episode's steps and return",
            lacks="actions that were still queued",
        )

    async def load(self, state: tuple[bytes, str]) -> None:
        simulation, self._stopped = state
        if simulation:
            await self._loan.ask(Order.RESUME, simulation)

    async def stop_agent(self) -> None:
        await self._halt("the agent's turn ended")

    async def close(self) -> None:
        await self._loan.close()

    async def _why_stopped(self) -> str:
        return self._stopped

    @staticmethod
    def _stop_reason(request: pb.RobotStopRequest, caller: Caller) -> str:
        return f"the {caller.role} asked for it" + (
            request.reason and f" ({request.reason!r:.200})"
        )

    def _require_unstopped(self, stops: int) -> None:
        """`stops` is how many there had been when the call came."""
        if self._stopped:
            raise stopped_error(self._stopped)
        if stops != self._stops:
            raise errors.WrongState("The robot was stopped before these actions began.")

    async def _halt(self, reason: str) -> None:
        """Overtakes whatever is playing or queued, and stops the live clock."""
        if self._loan.taken:
            with contextlib.suppress(errors.Crashed):  # then nothing moves either
                await self._loan.ask(Order.HALT, reason.encode())

    async def _await_predecessor(self, request: pb.RobotPlayRequest) -> None:
        """Calls can overtake each other on the way, and chunks must not."""
        try:
            if request.after and request.after not in self._tickets:
                with contextlib.suppress(TimeoutError):  # it was refused before it came this far
                    async with asyncio.timeout(_PREDECESSOR_SECONDS):
                        await self._queueing.wait_for(lambda: request.after in self._tickets)
        finally:
            self._tickets.append(request.ticket)
            self._queueing.notify_all()

    async def _see_through(self, motion: bytes, reply: Reply) -> Encoded:
        while isinstance(reply, float):
            await asyncio.sleep(reply)
            reply = await self._loan.ask(Order.POLL, motion)
        return cast(Encoded, reply)

    async def _relay(self, order: Order, request: Message) -> Encoded:
        return cast(Encoded, await self._loan.ask(order, request.SerializeToString()))
