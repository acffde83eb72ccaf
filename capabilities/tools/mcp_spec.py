"""The line that an author writes: `Mcp(url)` or `Mcp(command=...)`."""

import contextlib
import functools
import re
import socket
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from capd.capabilities.shell import wire
from capd.capabilities.tools.client import ToolsClient
from capd.core import errors
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.limits import require_positive
from capd.core.sandbox import SandboxNeeds
from capd.core.vault import Vault
from capd.protos import tools_pb2


class Mcp(Capability):
    """The tools of an MCP server. Each session has its own connection to it.

    The daemon reaches `url`, in which, as in `headers`, `${NAME}` stands for a secret. A `command`
    runs in each session's sandbox, with `env`. `timeout` bounds its start and each call.
    """

    kind = "mcp"
    descriptor = tools_pb2.DESCRIPTOR.services_by_name["Tools"]
    harnesses = ("mcp",)

    def __init__(
        self,
        url: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        command: wire.CommandLike | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 60.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if (url is None) == (command is None) or (env if url else headers):
            raise errors.InvalidArgument(
                "Write Mcp(url, headers=...) or Mcp(command=..., env=...), and not a mix of them."
            )
        if url is not None and not re.match(r"https?://\S+$|\$\{\w+\}$", str(url)):
            raise errors.InvalidArgument(
                "An MCP server's URL starts with http:// or https://. For a program, use command=."
            )
        require_positive("Mcp(timeout=)", timeout)
        self._url = url or ""
        self._headers = wire.checked_env(headers)
        self._command = None if command is None else wire.to_command(command, None, env)
        self._timeout = timeout

    def sandbox_needs(self, folder: Path) -> SandboxNeeds | None:
        return None if self._command is None else SandboxNeeds()

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        from capd.capabilities.tools.mcp_service import McpService, Mount
        from capd.core.shared_worker import SharedWorker

        errors.require_extra("mcp", "Mcp()", "mcp")
        command = self._command.SerializeToString() if self._command else b""
        if host.secrets.blot(command) != command:
            raise errors.BadEnvironment(
                f"The MCP server {self.name!r} would take a secret into the sandbox, where the "
                "agent could read it. Run the server outside, and mount it by its URL."
            )
        url = _filled(self._url, host.secrets)
        headers = {name: _filled(value, host.secrets) for name, value in self._headers.items()}
        name = f"the MCP server {self.name!r}"
        start = functools.partial(host.start_worker, f"the client of {name}", _work)
        worker = SharedWorker(name, start, host.scratch / "orders")
        mount = Mount(name, url, headers, self._command, self._timeout, worker)

        async def open_service(world: World) -> Service:
            return McpService(mount, host, world)

        yield open_service

    @classmethod
    def client(cls, link: Link) -> ToolsClient:
        return ToolsClient(link)


def _filled(text: str, secrets: Vault) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in secrets:
            raise errors.BadEnvironment(
                f"Mcp() uses {match[0]}. Declare it: capd.Environment(..., secrets=[{match[1]!r}])."
            )
        return secrets[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def _work(capability: Mcp, daemon: socket.socket) -> None:
    from capd.capabilities.tools.mcp_worker import Clients
    from capd.core.shared_worker import take_orders

    take_orders(daemon, Clients().handle)
