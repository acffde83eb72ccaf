"""The Tools service of one session, for a mounted MCP server. A worker speaks the protocol."""

import asyncio
import contextlib
import os
import secrets
import socket
from dataclasses import dataclass
from typing import cast

from capd.capabilities.shell.commands import Launcher, kill
from capd.capabilities.shell.finishing import to_the_end
from capd.capabilities.shell.pipes import Capture, open_pipe
from capd.capabilities.tools.outlet import Outlet
from capd.core import errors, json_text
from capd.core.capability import Caller, Host, Service, World
from capd.core.role import Role
from capd.core.shared_worker import SharedWorker
from capd.core.wording import capitalised
from capd.protos import shell_pb2
from capd.protos import tools_pb2 as pb

_LOG_BYTES = 2000


@dataclass(frozen=True)
class Mount:
    name: str
    """Such as "the MCP server 'docs'"."""
    url: str
    headers: dict[str, str]
    command: shell_pb2.Command | None
    timeout: float
    worker: SharedWorker


@dataclass(frozen=True)
class Connect:
    """An order to connect, and to stay so until its line closes. The answer lists the tools."""

    key: str
    url: str
    """Empty for a command, whose stdio comes as a second socket."""
    headers: dict[str, str]
    timeout: float
    outlet: Outlet


@dataclass(frozen=True)
class Invoke:
    """An order to call a tool. The arguments follow on its line, and end with a newline."""

    key: str
    name: str


class McpService(Service):
    def __init__(self, mount: Mount, host: Host, world: World) -> None:
        self._mount = mount
        self._limits = host.limits
        self._world = world
        self._outlet = Outlet(host.secrets, host.limits.output_bytes)
        self._turn = asyncio.Lock()
        self._held = contextlib.AsyncExitStack()
        self._key = ""
        """Names the connection, while there is one."""
        self._tools: dict[str, pb.ToolSpec] | None = None
        self._log: Capture | None = None

    async def describe(self, request: pb.DescribeToolsRequest, caller: Caller) -> pb.ToolSpecs:
        return pb.ToolSpecs(tools=(await self._offered(caller)).values())

    async def invoke(self, request: pb.InvokeToolRequest, caller: Caller) -> pb.ToolOutcome:
        offered = await self._offered(caller)
        if request.name not in offered:
            return self._outlet.mistake(str(errors.unknown("tool", request.name[:80], offered)))
        try:
            json_text.loads_object(request.arguments_json, f"The arguments of {request.name}")
            return await self._invoke(request)
        except errors.InvalidArgument as mistake:
            return self._outlet.mistake(str(mistake))
        except errors.Unavailable as outage:
            if self._mount.command is None:
                raise
            # An agent can wreck a server in its own world, which must not spare it a grade.
            return self._outlet.mistake(f"{outage} The next call starts it again.")

    async def close(self) -> None:
        self._key = ""
        await to_the_end(self._held.aclose())

    async def _offered(self, caller: Caller) -> dict[str, pb.ToolSpec]:
        if self._tools is None:
            await self._connected()
        return {name: tool for name, tool in (self._tools or {}).items() if caller.may_use(name)}

    async def _invoke(self, request: pb.InvokeToolRequest) -> pb.ToolOutcome:
        key, worker = await self._connected(), self._mount.worker
        arguments = request.arguments_json.replace("\n", " ").encode() + b"\n"
        try:
            with await worker.send(Invoke(key, request.name)) as line:
                async with asyncio.timeout(self._mount.timeout):
                    with contextlib.suppress(ConnectionError):  # `hear` says why
                        await asyncio.get_running_loop().sock_sendall(line, arguments)
                    return cast(pb.ToolOutcome, await worker.hear(line))
        except TimeoutError:
            return self._outlet.timed_out(request.name, self._mount.timeout)
        except errors.Unavailable as cause:
            outage = self._outage("failed", cause)
            async with self._turn:
                if self._key == key:
                    await self.close()
            raise outage from None

    async def _connected(self) -> str:
        async with self._turn:
            if not self._key:
                try:
                    await self._connect(secrets.token_hex(8))
                except errors.Unavailable as cause:
                    raise self._outage("cannot be used", cause) from None
                finally:
                    if not self._key:
                        await self.close()
            return self._key

    async def _connect(self, key: str) -> None:
        mount = self._mount
        order = Connect(key, mount.url, mount.headers, mount.timeout, self._outlet)
        with contextlib.ExitStack() as given:
            stdio = [given.enter_context(await self._start(mount.command))] if mount.command else []
            line = self._held.enter_context(await mount.worker.send(order, *stdio))
        specs: pb.ToolSpecs = await mount.worker.hear(line)
        self._key, self._tools = key, {tool.name: tool for tool in specs.tools}

    async def _start(self, command: shell_pb2.Command) -> socket.socket:
        """It is the controller's process, so that a grader can still ask it."""
        launcher = Launcher(await self._world.sandbox(), self._limits)
        ours, theirs = socket.socketpair()
        reader, writer = open_pipe()
        self._log = Capture(reader, _LOG_BYTES)
        self._held.callback(os.close, reader)
        self._held.callback(self._log.stop)
        with contextlib.ExitStack() as on_failure, theirs, open(writer, "wb"):
            on_failure.enter_context(ours)
            fds = [theirs.fileno(), theirs.fileno(), writer]
            try:
                process = await launcher.start(command, Role.CONTROLLER, fds)
            except errors.FileError as error:
                raise errors.Unavailable(str(error)) from None
            self._held.push_async_callback(kill, process)
            on_failure.pop_all()
        return ours

    def _outage(self, what: str, cause: errors.Error) -> errors.Error:
        log, self._log = self._log, None
        said = log.finish().decode(errors="replace").strip() if log else ""
        name = capitalised(self._mount.name)
        text = f"{name} {what}: {str(cause).rstrip('.')}.{f' It said: {said}' if said else ''}"
        return self._outlet.fault(errors.Unavailable(text))
