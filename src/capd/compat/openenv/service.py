"""One session's episode on an OpenEnv server, behind the Tools service."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import Coroutine, Mapping
from typing import Any

from capd.capabilities.tools.client import ToolSpec
from capd.capabilities.tools.outlet import Outlet
from capd.compat.openenv import actions
from capd.compat.openenv.capability import FINISH, RESET
from capd.compat.openenv.places import Places
from capd.compat.openenv.protocol import MAX_FRAME_BYTES, Code, Refusal
from capd.compat.openenv.remote import Line, Remote
from capd.core import errors, json_text
from capd.core.capability import Caller, Host, Service, World
from capd.core.role import Role
from capd.core.saved import Saved
from capd.core.tool_result import ToolResult
from capd.protos import tools_pb2 as pb

_RETRY_SECONDS = 0.25
_MOST_ACTION_BYTES = MAX_FRAME_BYTES // 4  # escaping can triple it


class OpenEnvService(Service):
    def __init__(
        self, remote: Remote, action: Mapping[str, Any], places: Places, host: Host, world: World
    ) -> None:
        self._remote = remote
        self._action = action
        self._places = places
        self._world = world
        self._outlet = Outlet(host.secrets, host.limits.output_bytes)
        self._turn = asyncio.Lock()  # frames have no ids, so one is out at a time
        self._steps: set[asyncio.Task[ToolResult]] = set()
        self._line: Line | None = None
        self._settings: dict[str, Any] = {}
        self._tools: dict[str, ToolSpec] = {}
        self._mcp = False
        self._rewards: list[float] = []
        self._done = False
        self._fault: errors.Error | None = None
        """It stays, so that an agent that swallows it still gets no grade."""

    async def describe(self, request: pb.DescribeToolsRequest, caller: Caller) -> pb.ToolSpecs:
        specs = pb.ToolSpecs()
        for tool in self._tools.values():
            name, about = map(json_text.encodable, (tool.name, tool.description))
            specs.tools.add(name=name, description=about, schema_json=json.dumps(tool.schema))
        return specs

    async def invoke(self, request: pb.InvokeToolRequest, caller: Caller) -> pb.ToolOutcome:
        name = request.name
        ours = name in (RESET, FINISH) and caller.role is Role.CONTROLLER
        if not ours and name not in self._tools:
            return self._outlet.mistake(str(errors.unknown("tool", name[:80], self._tools)))
        try:
            args = json_text.loads_object(request.arguments_json, f"The arguments of {name}")
        except errors.InvalidArgument as mistake:
            return self._outlet.mistake(str(mistake))
        if ours:
            work = self._reset(args) if name == RESET else self._finish(args["answer"])
            return self._outlet.outcome(await self._in_turn(work))
        # A step that was sent is seen through, or its answer would be taken for the next one's.
        await self._settled()
        self._steps.add(step := asyncio.create_task(self._in_turn(self._step(name, args))))
        step.add_done_callback(self._forget)
        return self._outlet.outcome(await asyncio.shield(step))

    async def save(self) -> Saved:
        raise errors.Unsupported(
            "An OpenEnv server keeps the episode's state and cannot copy it, so this session has "
            "no checkpoint or fork. Start a new session with the same seed."
        )

    async def close(self) -> None:
        for step in self._steps:
            step.cancel()
        await self._hang_up()

    def _forget(self, step: asyncio.Task[ToolResult]) -> None:
        self._steps.discard(step)
        if not step.cancelled():
            step.exception()  # it is in `_fault`, whether or not its caller still waits

    async def _settled(self) -> None:
        """A call that is given up here was never sent."""
        while self._steps:
            await asyncio.wait(self._steps)

    async def _in_turn(self, work: Coroutine[Any, Any, ToolResult]) -> ToolResult:
        try:
            async with self._turn:
                if self._fault is None:
                    try:
                        return await work
                    except Refusal as refusal:
                        fault = self._remote.fault(f"failed ({refusal.code}): {refusal}")
                    except errors.Unavailable as outage:
                        fault = outage
                    self._fault = fault
                    await self._hang_up()
                raise self._outlet.fault(self._fault)
        finally:
            work.close()

    async def _reset(self, settings: dict[str, Any]) -> ToolResult:
        if self._settings:
            raise errors.WrongState("This session has had its episode. Open another.")
        self._settings = settings
        with self._world.waiting():
            data = await self._admitted({"seed": self._world.seed, **settings["reset"]})
        self._done = bool(data.get("done"))
        self._tools = {actions.STEP: actions.step_tool(self._action)}
        if actions.may_list_tools(self._action) and not self._done:
            with contextlib.suppress(Refusal):  # it only looked like MCP's
                listing = await self._ask("step", {"type": "list_tools"})
                if tools := actions.listed_tools(listing.get("observation")):
                    self._tools, self._mcp = tools, True
        first = data.get("observation")
        if self._mcp and isinstance(first, dict):
            first = {key: value for key, value in first.items() if key != "tools"}
        return ToolResult(actions.as_text(first))

    async def _admitted(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The reset's answer. A server may find out only then that it is full."""
        patience, since = self._settings["queue_timeout"], time.monotonic()
        while True:
            self._line = await self._places.take(self._settings["call_timeout"], patience, since)
            try:
                return await self._ask("reset", arguments)
            except Refusal as refusal:
                if refusal.code != Code.CAPACITY_REACHED:
                    raise
            await self._hang_up(used=False)
            self._places.check_patience(patience, since)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _step(self, name: str, args: dict[str, Any]) -> ToolResult:
        if self._done or self._line is None:
            return actions.after_the_end()
        action = {"type": "call_tool", "tool_name": name, "arguments": args} if self._mcp else args
        try:
            data = await self._act(action)
        except Refusal as refusal:
            raised = refusal.code == Code.EXECUTION_ERROR
            if raised and not self._settings["exceptions_refuse"]:
                raise self._remote.fault(
                    f"raised in a step: {str(refusal).rstrip('.')}. If that is how it refuses a "
                    "move, set the task's argument exceptions_refuse"
                ) from None
            if raised or refusal.code in (Code.VALIDATION_ERROR, Code.INVALID_JSON):
                return actions.refused(refusal)
            raise
        return actions.tool_result(data) if self._mcp else actions.step_result(data)

    async def _act(self, action: dict[str, Any]) -> dict[str, Any]:
        # The stock server hangs up on what it cannot take or quote, which would spare an agent
        # its grade.
        try:
            size = len(json.dumps(action, ensure_ascii=False, allow_nan=False).encode())
            if size > _MOST_ACTION_BYTES:
                raise ValueError(f"it is larger than {_MOST_ACTION_BYTES >> 20} MiB")
        except (ValueError, RecursionError) as error:
            raise Refusal(Code.INVALID_JSON, f"It cannot be sent: {error}.") from None
        data = await self._ask("step", action)
        if (reward := data.get("reward")) is not None:
            if not isinstance(reward, int | float) or not abs(reward) < 1e300:
                raise self._remote.fault(f"gave the reward {reward!r:.80}, not a finite number")
            self._rewards.append(float(reward))
        if data.get("done"):
            self._done = True
            await self._hang_up()  # the next in the queue need not wait for the agent's last words
        return data

    async def _finish(self, answer: str) -> ToolResult:
        if self._line and not self._done and actions.takes_answer(self._action):
            text = json_text.encodable(answer[: _MOST_ACTION_BYTES // 8])
            await self._act({"type": "answer", "answer": text})
        await self._hang_up()
        rewards = self._rewards or [0.0]
        figures = {"sum": math.fsum(rewards), "last": rewards[-1], "max": max(rewards)}
        return ToolResult(json.dumps({**figures, "count": len(self._rewards), "done": self._done}))

    async def _ask(self, kind: str, data: dict[str, Any]) -> dict[str, Any]:
        assert self._line
        return await self._line.ask({"type": kind, "data": data}, self._settings["call_timeout"])

    async def _hang_up(self, used: bool = True) -> None:
        line, self._line = self._line, None
        if line:
            await self._places.give_back(line, used=used)
