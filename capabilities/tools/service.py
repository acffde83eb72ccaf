"""The Tools service of one session, for `@env.tool` functions."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any, cast

from capd.capabilities.shell.commands import Launcher
from capd.capabilities.tools import function, sandboxed
from capd.capabilities.tools.function import FunctionTool
from capd.capabilities.tools.outlet import Outlet
from capd.core import errors, json_text
from capd.core.arguments import as_json
from capd.core.capability import Caller, Host, Service, World
from capd.core.saved import Saved
from capd.core.tool_result import ToolResult
from capd.protos import shell_pb2
from capd.protos import tools_pb2 as pb

_MOST_AT_ONCE = 8  # each has a process


class FunctionsService(Service):
    def __init__(
        self,
        functions: Mapping[str, FunctionTool],
        scripts: Mapping[str, str],
        host: Host,
        world: World,
    ) -> None:
        self._functions = functions
        self._scripts = scripts
        self._limits = host.limits
        self._world = world
        self._outlet = Outlet(host.secrets, host.limits.output_bytes)
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)
        self._launcher: Launcher | None = None

    async def describe(self, request: pb.DescribeToolsRequest, caller: Caller) -> pb.ToolSpecs:
        specs, mask = pb.ToolSpecs(), self._outlet.secrets.mask
        for name, tool in self._offered(caller).items():
            schema = mask(json.dumps(tool.arguments.schema))
            specs.tools.add(name=name, description=mask(tool.description), schema_json=schema)
        return specs

    async def invoke(self, request: pb.InvokeToolRequest, caller: Caller) -> pb.ToolOutcome:
        offered = self._offered(caller)
        if (tool := offered.get(request.name)) is None:
            return self._outlet.mistake(str(errors.unknown("tool", request.name[:80], offered)))
        try:
            args = json_text.loads_object(request.arguments_json, f"The arguments of {tool.name}")
            async with self._places:
                run = self._in_sandbox if tool.in_sandbox else self._in_worker
                return await run(tool, args, caller)
        except (errors.InvalidArgument, errors.FileError) as mistake:
            return self._outlet.mistake(str(mistake))

    async def save(self) -> Saved:
        return Saved()  # tools keep their state on the task

    async def close(self) -> None:
        if self._launcher:
            self._launcher.drains.close()

    def _offered(self, caller: Caller) -> dict[str, FunctionTool]:
        return {name: tool for name, tool in self._functions.items() if caller.may_use(name)}

    async def _in_worker(
        self, tool: FunctionTool, args: dict[str, Any], caller: Caller
    ) -> pb.ToolOutcome:
        try:
            outcome = await caller.run_in_worker(
                function.invoke,
                function.Invocation(tool.name, args, self._outlet),
                timeout=tool.timeout,
                with_task=tool.task_parameter is not None,
            )
        except errors.Timeout:
            return self._outlet.timed_out(tool.name, tool.timeout)
        except errors.Wrecked as death:
            return self._outlet.mistake(f"The tool {tool.name} did not finish. {death}")
        return cast(pb.ToolOutcome, outcome)

    async def _in_sandbox(
        self, tool: FunctionTool, args: dict[str, Any], caller: Caller
    ) -> pb.ToolOutcome:
        stdin = json.dumps(as_json(tool.arguments.check_from_model(args))).encode()
        sandbox = await self._world.sandbox()
        self._launcher = self._launcher or Launcher(sandbox, self._limits)
        command = shell_pb2.Command(argv=["python3", "-I", "-c", self._scripts[tool.name]])
        ran = await self._launcher.run(command, stdin, tool.timeout, caller.role)
        if ran.timed_out:
            return self._outlet.timed_out(tool.name, tool.timeout)
        if ran.exit_code not in (0, sandboxed.RAISED):
            said = ran.stderr[-2000:].decode(errors="replace").strip()
            return self._outlet.mistake(f"The tool {tool.name} exited with {ran.exit_code}. {said}")
        text = ran.stdout.decode(errors="replace")
        return self._outlet.outcome(ToolResult(text, is_error=bool(ran.exit_code)))
