"""A session's robot, in the daemon. It only relays: the work is done in `runner`."""

import asyncio

from google.protobuf.message import Message

from capd.capabilities.robot.orders import NUMBER, Order
from capd.capabilities.robot.workers import Loan
from capd.core.capability import Caller, Response, Service
from capd.protos import robot_pb2 as pb


class RobotService(Service):
    def __init__(self, loan: Loan) -> None:
        self._loan = loan
        self._turn = asyncio.Lock()

    async def spec(self, request: pb.RobotSpecRequest, caller: Caller) -> pb.RobotSpec:
        return await self._relay(Order.SPEC, request, pb.RobotSpec)

    async def reset(self, request: pb.RobotResetRequest, caller: Caller) -> pb.RobotObservation:
        return await self._relay(Order.RESET, request, pb.RobotObservation)

    async def observe(self, request: pb.RobotObserveRequest, caller: Caller) -> pb.RobotObservation:
        return await self._relay(Order.OBSERVE, request, pb.RobotObservation)

    async def step(self, request: pb.RobotStepRequest, caller: Caller) -> pb.RobotStep:
        return await self._relay(Order.STEP, request, pb.RobotStep)

    async def state(self, request: pb.RobotStateRequest, caller: Caller) -> pb.RobotState:
        return await self._relay(Order.STATE, request, pb.RobotState)

    async def play(self, request: pb.RobotPlayRequest, caller: Caller) -> pb.RobotStep:
        async with self._turn:
            (length,) = NUMBER.unpack(await self._loan.ask(Order.LOAD, request.SerializeToString()))
            allowed = NUMBER.pack(caller.take_steps(length))
            # The worker plays in short stretches, so a cancelled call stops the robot at once.
            while not (played := await self._loan.ask(Order.PLAY, allowed)):
                pass
        return pb.RobotStep.FromString(played)

    def for_trace(self, response: Message) -> Message:
        if isinstance(response, pb.RobotObservation) and response.frames:
            return pb.RobotObservation(parts=response.parts)
        if isinstance(response, pb.RobotStep) and response.observation.frames:
            fields = {field.name: value for field, value in response.ListFields()}
            fields["observation"] = self.for_trace(response.observation)
            return pb.RobotStep(**fields)
        return response

    async def close(self) -> None:
        await self._loan.close()

    async def _relay(self, order: Order, request: Message, response: type[Response]) -> Response:
        async with self._turn:
            return response.FromString(await self._loan.ask(order, request.SerializeToString()))
