"""capd.v1.Session: a task's course from setup to grade, and the rest of a session's own calls."""

from collections.abc import AsyncIterator

from capd.core import errors, json_text
from capd.core.answer import Answer
from capd.core.grade import Grade
from capd.core.limits import require_positive
from capd.core.role import Role
from capd.daemon import checkpoints, preparing, tunnel
from capd.daemon.call import Call
from capd.daemon.gateways import Gateways
from capd.daemon.play import Play, checked_task
from capd.daemon.sessions import Sessions
from capd.daemon.workers.task_pool import TaskPool
from capd.environment.loading import LoadedEnvironment
from capd.protos import daemon_pb2 as pb

_RECONNECT_SECONDS = 5.0
_State = pb.SessionInfo
_NOT_NOW = {
    _State.STATE_STARTING: "its setup is still running",
    _State.STATE_GRADING: "it is being graded",
    _State.STATE_GRADED: "it has been graded",
    _State.STATE_FAILED: "its setup failed. Open a new session",
}


class SessionService:
    descriptor = pb.DESCRIPTOR.services_by_name["Session"]

    def __init__(
        self, loaded: LoadedEnvironment, sessions: Sessions, tasks: TaskPool, gateways: Gateways
    ) -> None:
        self._gateways = gateways
        self._loaded = loaded
        self._sessions = sessions
        self._tasks = tasks

    async def get_session(self, request: pb.GetSessionRequest, call: Call) -> pb.SessionInfo:
        return call.session.info(call.role)

    async def start(self, request: pb.StartRequest, call: Call) -> pb.SessionInfo:
        session = call.session
        definition, args = checked_task(self._loaded, request.task, request.args_json)
        if session.parent:
            raise errors.WrongState("A task cannot start in a clean room.")
        if session.play:
            raise errors.WrongState(
                f"This session has already started {session.play.definition.name}. "
                "A session plays one task: open another."
            )
        timeout = request.timeout if request.HasField("timeout") else definition.timeout
        max_steps = request.max_steps if request.HasField("max_steps") else definition.max_steps
        require_positive("timeout", timeout)
        if max_steps is not None:
            require_positive("max_steps", max_steps, whole=True)
        play = session.play = Play(definition, args, timeout, max_steps)
        try:
            await session.stop_agent(errors.PermissionDenied("The task has not been set up."))
            await session.close_kits(Role.AGENT)
            if definition.has_base:
                await preparing.lay_base(session, self._sessions)
            for name in session.facilities.physical:
                if name in definition.capabilities and name in session.capabilities:
                    await (await session.world.service(name)).take_turn()
            play.prompt_json, play.stored = await self._tasks.run(
                session, "setup", Role.CONTROLLER, definition.setup_timeout
            )
            play.prompt_json = session.facilities.masked(play.prompt_json)
            await session.check_world()
            await session.notices.require_no_kill()
            session.lifetime.require_time_left()
        except BaseException:
            play.state = _State.STATE_FAILED
            raise
        play.state, play.refusal = _State.STATE_STARTED, None
        session.start_clock()
        return session.info(call.role)

    async def solve(self, request: pb.SolveRequest, call: Call) -> pb.SolveResponse:
        play = _require_state(call, "solved", _State.STATE_STARTED)
        if not play.definition.solvable:
            raise errors.WrongState(
                f"The task {play.definition.name} has no reference solution. "
                "Give it an `async def solve(self, s)`."
            )
        play.require_agent_rights()
        call.for_agent = True  # so the agent's own time bounds it
        return pb.SolveResponse(
            answer=await self._tasks.run(call.session, "solve", Role.AGENT, None)
        )

    async def grade(self, request: pb.GradeRequest, call: Call) -> pb.GradeResponse:
        play = _require_state(call, "graded", _State.STATE_STARTED, _State.STATE_GRADED)
        messages = json_text.loads(request.messages_json or "[]", "messages_json")
        if not isinstance(messages, list):
            raise errors.InvalidArgument("messages_json must hold a list of messages.")
        answer = Answer(
            request.answer,
            messages=messages,
            input_tokens=request.input_tokens,
            output_tokens=request.output_tokens,
            stop_reason=request.stop_reason or "done",
        )
        play.state = _State.STATE_GRADING
        call.session.operator.has_judged = False
        try:
            await call.session.stop_agent(
                errors.PermissionDenied("Grading has ended the agent's rights in this session.")
            )
            await call.session.check_world()
            grade: Grade = await self._tasks.run(
                call.session, "grade", Role.CONTROLLER, play.definition.grade_timeout, answer
            )
        finally:
            play.state = _State.STATE_GRADED
        masked = call.session.facilities.masked
        response = pb.GradeResponse(reward=grade.reward, reason=masked(grade.reason))
        response.by_operator = call.session.operator.has_judged
        for part in grade.parts:
            response.parts.add(**{**vars(part), "reason": masked(part.reason)})
        return response

    async def open_clean_room(self, request: pb.OpenCleanRoomRequest, call: Call) -> pb.SessionInfo:
        room = self._sessions.open_room(call.session)
        try:
            await room.world.sandbox()
        except BaseException:
            self._sessions.close(room, "could not be opened")
            raise
        return room.info(call.role)

    async def inspect_task(
        self, request: pb.InspectTaskRequest, call: Call
    ) -> pb.InspectTaskResponse:
        play = _require_state(call, "inspected", _State.STATE_STARTED, _State.STATE_GRADED)
        report = await self._tasks.run(
            call.session, "inspect", Role.CONTROLLER, play.definition.grade_timeout
        )
        return pb.InspectTaskResponse(report_json=call.session.facilities.masked(report))

    async def checkpoint(self, request: pb.CheckpointRequest, call: Call) -> pb.CheckpointInfo:
        return await checkpoints.take(call.session)

    async def restore(self, request: pb.RestoreRequest, call: Call) -> pb.SessionInfo:
        await checkpoints.restore(call, request.checkpoint)
        return call.session.info(call.role)

    async def fork(self, request: pb.ForkRequest, call: Call) -> pb.SessionInfo:
        parent = call.session
        checkpoints.require_possible(parent)
        child = self._sessions.open(parent.seed, parent.lease)
        try:
            with child.kept_alive():
                await checkpoints.fork(parent, child, request.checkpoint)
        except BaseException:
            await self._sessions.close(child, "could not be forked")
            raise
        return child.info(call.role)

    async def drop_checkpoint(
        self, request: pb.DropCheckpointRequest, call: Call
    ) -> pb.DropCheckpointResponse:
        await checkpoints.drop(call.session, request.checkpoint)
        return pb.DropCheckpointResponse()

    async def read_trace(self, request: pb.ReadTraceRequest, call: Call) -> pb.TraceBatch:
        return await call.session.trace.read(request.batch)

    def tunnel(
        self, frames: AsyncIterator[pb.TunnelFrame], call: Call
    ) -> AsyncIterator[pb.TunnelFrame]:
        return tunnel.carry(frames, call, self._gateways)

    async def describe_endpoint(
        self, request: pb.DescribeEndpointRequest, call: Call
    ) -> pb.EndpointInfo:
        names = self._gateways.names
        if request.target.rpartition(":")[2] not in names:
            reachable = call.session.info(call.role).capabilities
            others = (endpoint for info in reachable for endpoint in info.endpoints)
            raise errors.unknown(
                "endpoint", request.target[:80], [*others, *names, "a port number"]
            )
        return await self._gateways.describe(request.target, call)

    async def ask_operator(self, question: pb.Question, call: Call) -> pb.OperatorAnswer:
        session = call.session.parent or call.session
        question.task = session.require_play().definition.name
        with session.world.waiting():
            return await session.operator.ask(
                question, abandoned=lambda: call.disconnected_for > _RECONNECT_SECONDS
            )

    async def next_question(self, request: pb.NextQuestionRequest, call: Call) -> pb.Question:
        return await call.session.operator.next_question()

    async def answer_operator(
        self, answer: pb.OperatorAnswer, call: Call
    ) -> pb.AnswerOperatorResponse:
        call.session.operator.answer(answer)
        return pb.AnswerOperatorResponse()

    async def cancel(self, request: pb.CancelRequest, call: Call) -> pb.CancelResponse:
        if wanted := request.request_id:
            call.session.replies[call.role].forbid(wanted)
            await call.session.interrupt(
                lambda other: other.role is call.role and other.request_id == wanted,
                errors.Error("The call was cancelled."),
            )
        return pb.CancelResponse()

    async def close(self, request: pb.CloseRequest, call: Call) -> pb.CloseResponse:
        await self._sessions.close(call.session, "was closed")
        return pb.CloseResponse()


def _require_state(call: Call, action: str, *states: int) -> Play:
    play = call.session.require_play()
    if play.state not in states:
        raise errors.WrongState(f"The task cannot be {action}: {_NOT_NOW[play.state]}.")
    return play
