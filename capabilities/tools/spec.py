"""The capability that holds an environment's `@env.tool` functions."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from capd.capabilities.tools.client import ToolsClient
from capd.core import errors
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.sandbox import SandboxNeeds
from capd.protos import tools_pb2

if TYPE_CHECKING:
    from capd.capabilities.tools.function import FunctionTool


class Tools(Capability):
    """An environment adds it by itself, with its first tool."""

    kind = "tools"
    descriptor = tools_pb2.DESCRIPTOR.services_by_name["Tools"]
    harnesses = ("tools",)

    def __init__(self) -> None:
        super().__init__()
        self.functions: dict[str, FunctionTool] = {}

    def sandbox_needs(self, folder: Path) -> SandboxNeeds | None:
        return SandboxNeeds() if any(tool.in_sandbox for tool in self.functions.values()) else None

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        from capd.capabilities.tools.sandboxed import script_of
        from capd.capabilities.tools.service import FunctionsService

        scripts = {name: script_of(t) for name, t in self.functions.items() if t.in_sandbox}
        for name, script in scripts.items():
            if host.secrets.mask(script) != script:
                raise errors.BadEnvironment(
                    f"The tool {name} would take a secret into the sandbox, where the agent could "
                    "read it. Remove its sandbox=True."
                )

        async def open_service(world: World) -> Service:
            return FunctionsService(self.functions, scripts, host, world)

        yield open_service

    @classmethod
    def client(cls, link: Link) -> ToolsClient:
        return ToolsClient(link)
