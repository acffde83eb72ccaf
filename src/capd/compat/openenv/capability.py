"""An OpenEnv server as a capability. Only `environment` makes one."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from capd.capabilities.tools.client import ToolsClient
from capd.compat.openenv.protocol import openenv_token
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.harnesses.tools import ToolsHarness
from capd.protos import tools_pb2

# The controller's two calls. To an agent they do not exist.
RESET = "openenv/reset"
FINISH = "openenv/finish"


class OpenEnv(Capability):
    kind = "openenv"
    descriptor = tools_pb2.DESCRIPTOR.services_by_name["Tools"]
    harnesses = ("openenv",)

    def __init__(self, url: str, action: Mapping[str, Any]) -> None:
        super().__init__()
        self._url = url
        self._action = action

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        from capd.compat.openenv.places import Places
        from capd.compat.openenv.remote import Remote
        from capd.compat.openenv.service import OpenEnvService

        remote = Remote(self._url, openenv_token())
        places = Places(remote)

        async def open_service(world: World) -> Service:
            return OpenEnvService(remote, self._action, places, host, world)

        yield open_service

    @classmethod
    def client(cls, link: Link) -> ToolsClient:
        return ToolsClient(link)


class OpenEnvHarness(ToolsHarness):
    kinds = ("openenv",)
