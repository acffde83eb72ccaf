"""One episode's private world, from the caller's side."""

import contextlib
import json
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from capd.client.checkpoint import Checkpoint
from capd.client.operator import Operator, attending
from capd.client.transport import ServiceLink, Transport
from capd.core import errors, json_text, plugins
from capd.core.answer import Answer, Prompt
from capd.core.capability import Capability
from capd.core.grade import Grade, Part
from capd.core.limits import require_positive
from capd.core.metadata import Envelope
from capd.core.opening import Opening
from capd.core.role import Role
from capd.protos import daemon_pb2 as pb

if TYPE_CHECKING:
    from capd.capabilities.app.client import AppClient
    from capd.capabilities.browser.client import BrowserClient
    from capd.capabilities.desktop.client import DesktopClient
    from capd.capabilities.robot.client import RobotClient
    from capd.capabilities.shell.client import ShellClient
    from capd.capabilities.shell.files_client import Files
    from capd.capabilities.tools.client import ToolsClient
    from capd.client.forward import Endpoint
    from capd.client.leases import LeaseKeeper
    from capd.client.records import CapabilityInfo, SessionInfo
    from capd.client.trace import TraceEvent

_PHYSICAL_LEASE = 1.0  # an arm stops when its client falls silent


class Session:
    """A session, with the rights of the token that it was reached by.

    Capabilities are attributes (`s.shell`), or items when there are two of a kind (`s["left"]`).
    """

    def __init__(
        self,
        transport: Transport,
        token: str,
        info: pb.SessionInfo,
        leases: "LeaseKeeper | None" = None,
    ) -> None:
        self._transport = transport
        self._token = token
        self._info = info
        self._leases = leases
        self._clients: dict[str, Any] = {}
        self._endpoints: list[Endpoint] = []
        self._link = self._link_to("capd.v1.Session")
        if leases:
            physical = any(capability.physical for capability in info.capabilities)
            leases.hold(self, info.id, min(info.lease, _PHYSICAL_LEASE) if physical else info.lease)

    @property
    def id(self) -> str:
        return self._info.id

    @property
    def seed(self) -> int | None:
        """None with the agent's rights."""
        return self._info.seed if self._info.role == Role.CONTROLLER else None

    @property
    def agent_token(self) -> str:
        """The token to hand to an agent in another process."""
        return self._info.agent_token

    @property
    def capabilities(self) -> "dict[str, CapabilityInfo]":
        """Those that this session's rights reach, by name."""
        from capd.client.records import CapabilityInfo

        return {info.name: CapabilityInfo._from_wire(info) for info in self._info.capabilities}

    @property
    def shell(self) -> "ShellClient":
        return cast("ShellClient", self["shell"])

    @property
    def files(self) -> "Files":
        return self.shell.files

    @property
    def browser(self) -> "BrowserClient":
        return cast("BrowserClient", self["browser"])

    @property
    def desktop(self) -> "DesktopClient":
        return cast("DesktopClient", self["desktop"])

    @property
    def robot(self) -> "RobotClient":
        return cast("RobotClient", self["robot"])

    @property
    def app(self) -> "AppClient":
        return cast("AppClient", self["app"])

    @property
    def operator(self) -> Operator:
        return Operator(self._link)

    @property
    def tools(self) -> "ToolsClient":
        return cast("ToolsClient", self["tools"])

    def __getitem__(self, name: str) -> Any:
        """The capability with that name or, failing that, the only one of that kind."""
        if name not in self._clients:
            info = self._find(name)
            link = self._link_to(info.service, info.name)
            self._clients[name] = _capability_class(info.kind).client(link)
        return self._clients[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self._matching(name):
            raise AttributeError(f"This session has no attribute or capability {name!r}.")
        return self[name]

    def __repr__(self) -> str:
        return f"<capd.Session {self.id} as {self._info.role}>"

    def as_agent(self) -> "Session":
        """This session with the agent's rights and no more."""
        if not self.agent_token:
            raise errors.WrongState("A clean room has no agent.")
        return Session(self._transport, self.agent_token, agent_view(self._info))

    async def info(self) -> "SessionInfo":
        """The session's state, its prompt and the steps taken, as they are now."""
        from capd.client.records import SessionInfo

        self._info = await self._link.call("GetSession", pb.GetSessionRequest(), pb.SessionInfo)
        return SessionInfo._from_wire(self._info)

    async def start(
        self,
        task: str,
        args: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        max_steps: int | None = None,
    ) -> Prompt:
        """Sets up a task and returns its prompt. The two limits override the task's own."""
        if not isinstance(task, str) or not isinstance(args, Mapping | None):
            raise errors.InvalidArgument(
                "start takes a task's name and a dict of its arguments: start('name', {'n': 5})."
            )
        if timeout is not None:
            require_positive("timeout", timeout)
        if max_steps is not None:
            require_positive("max_steps", max_steps, whole=True)
        request = pb.StartRequest(
            task=json_text.encodable(task),
            args_json=json_text.dumps(dict(args or {}), "The task's arguments"),
            timeout=timeout,
            max_steps=max_steps,
        )
        # The daemon bounds setup, solve and grade by the task's own settings.
        with attending(self._link):
            self._info = await self._link.call("Start", request, pb.SessionInfo, timeout=None)
        return cast(Prompt, json.loads(self._info.prompt_json))

    async def solve(self) -> str:
        """Plays the task's reference solution, and returns its answer."""
        response = await self._link.call("Solve", pb.SolveRequest(), pb.SolveResponse, timeout=None)
        return response.answer

    async def grade(self, answer: str | None = "") -> Grade:
        """Ends the agent's rights and its commands, and scores what it left."""
        if not isinstance(answer, str | None):
            raise errors.InvalidArgument(f"An answer is text or a capd.Answer, not {answer!r:.80}.")
        if not isinstance(answer, Answer):
            answer = Answer(answer or "")
        request = pb.GradeRequest(
            answer=json_text.encodable(answer),
            messages_json=json_text.dumps(answer.messages, "The answer's messages"),
            input_tokens=answer.input_tokens,
            output_tokens=answer.output_tokens,
            stop_reason=answer.stop_reason,
        )
        with attending(self._link):
            grade = await self._link.call("Grade", request, pb.GradeResponse, timeout=None)
        parts = [
            Part(p.name, p.score, weight=p.weight, reason=p.reason, precondition=p.precondition)
            for p in grade.parts
        ]
        result = Grade(grade.reward, parts=parts, reason=grade.reason)
        return result._by_operator() if grade.by_operator else result

    def clean_room(self) -> "Opening[Session]":
        """A pristine system with a copy of /workspace and none of this session's processes."""

        async def open_room() -> Session:
            info = await self._link.call("OpenCleanRoom", pb.OpenCleanRoomRequest(), pb.SessionInfo)
            return Session(self._transport, self._token, info)

        return Opening(open_room())

    async def checkpoint(self) -> Checkpoint:
        """Saves the files, the capabilities' state and the task's. Processes are not saved."""
        info = await self._link.call("Checkpoint", pb.CheckpointRequest(), pb.CheckpointInfo)
        return Checkpoint(info.id, info.size, tuple(info.holds), tuple(info.lacks), self._link)

    async def restore(self, checkpoint: Checkpoint | str) -> None:
        """Goes back to one of this session's checkpoints, given as itself or by its id."""
        request = pb.RestoreRequest(checkpoint=_checkpoint_id(checkpoint))
        self._info = await self._link.call("Restore", request, pb.SessionInfo)

    def fork(self, checkpoint: Checkpoint | str | None = None) -> "Opening[Session]":
        """A new session in this one's state, or in that of one of its checkpoints."""

        async def open_fork() -> Session:
            id = "" if checkpoint is None else _checkpoint_id(checkpoint)
            info = await self._link.call("Fork", pb.ForkRequest(checkpoint=id), pb.SessionInfo)
            return Session(self._transport, self._token, info, self._leases)

        return Opening(open_fork())

    def forward(self, what: int | str) -> "Opening[Endpoint]":
        """A port on the caller's loopback that leads to a port or an endpoint in the session."""
        from capd.client.forward import Endpoint

        async def listen() -> Endpoint:
            await self.info()
            endpoint = Endpoint(self._link, str(what), await self._describe(str(what)))
            self._endpoints.append(endpoint)
            return endpoint

        return Opening(listen())

    async def trace(self) -> "AsyncIterator[TraceEvent]":
        """Every call that the daemon has served in this session, in the order they ended."""
        from capd.client.trace import TraceEvent

        for info in self._info.capabilities:
            with contextlib.suppress(errors.Error):
                _capability_class(info.kind)  # registers its messages
        request, more = pb.ReadTraceRequest(), True
        while more:
            batch = await self._link.call("ReadTrace", request, pb.TraceBatch)
            for event in batch.events:
                yield TraceEvent._from_wire(event)
            request.batch, more = request.batch + 1, batch.more

    async def detach(self) -> None:
        """Lets go of the session. It lives on while someone else renews its lease."""
        if self._leases:
            self._leases.release(self)
        while self._endpoints:
            await self._endpoints.pop().close()

    async def close(self) -> None:
        """Ends the session. With the agent's rights, it only detaches."""
        await self.detach()
        if self._info.role == Role.CONTROLLER:
            # Out of reach, it has ended with its daemon or will end with its lease.
            with contextlib.suppress(errors.SessionClosed, errors.Unavailable, errors.WrongState):
                await self._link.call("Close", pb.CloseRequest(), pb.CloseResponse)

    def _link_to(self, service: str, capability: str = "") -> ServiceLink:
        return ServiceLink(self._transport, service, Envelope(self._token, self.id, capability))

    def _matching(self, name: str) -> list[pb.CapabilityInfo]:
        named = [info for info in self._info.capabilities if info.name == name]
        return named or [info for info in self._info.capabilities if info.kind == name]

    def _find(self, name: str) -> pb.CapabilityInfo:
        found = self._matching(name)
        if len(found) > 1:
            choices = " or ".join(f"s[{info.name!r}]" for info in found)
            raise errors.InvalidArgument(f"This session has more than one {name}. Use {choices}.")
        if not found and self._info.role == Role.AGENT and self._info.task:
            raise errors.PermissionDenied(
                f"The task grants no capability {name!r}. "
                f"It grants: {', '.join(self.capabilities) or 'none'}."
            )
        if not found:
            raise errors.unknown("capability", name, self.capabilities)
        return found[0]

    async def _describe(self, target: str) -> pb.EndpointInfo:
        if target.lstrip("-").isdecimal():
            if not 0 < int(target) < 1 << 16:
                raise errors.InvalidArgument(f"A port is from 1 to 65535, not {target}.")
            return pb.EndpointInfo(url="http://{host}:{port}")
        patterns: dict[str, str] = {}
        for info in self._info.capabilities:
            for endpoint, pattern in info.endpoints.items():
                patterns.setdefault(endpoint, pattern)
                patterns[f"{info.name}:{endpoint}"] = pattern
        if target in patterns:
            return pb.EndpointInfo(url=patterns[target])
        request = pb.DescribeEndpointRequest(target=json_text.encodable(target))
        return await self._link.call("DescribeEndpoint", request, pb.EndpointInfo)


def agent_view(info: pb.SessionInfo) -> pb.SessionInfo:
    """What an agent is told of its session."""
    view = pb.SessionInfo()
    view.CopyFrom(info)
    view.role, view.seed, view.args_json = Role.AGENT, 0, ""
    del view.capabilities[:]
    view.capabilities.extend(item for item in info.capabilities if item.name in info.granted)
    return view


def _checkpoint_id(checkpoint: object) -> str:
    id = checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint
    if not (isinstance(id, str) and id):
        raise errors.InvalidArgument(
            f"Give what `await s.checkpoint()` returned, or its id, not {checkpoint!r:.80}."
        )
    return json_text.encodable(id)


def _capability_class(kind: str) -> type[Capability]:
    """A class that is loaded already, as one from an environment file is, or an installed one."""
    for loaded in Capability.__subclasses__():
        if getattr(loaded, "kind", None) == kind:
            return loaded
    return cast(type[Capability], plugins.load("capabilities", kind))
