"""A kit whose harnesses run in the daemon, behind the Harness service."""

import functools
import json
from collections.abc import Sequence
from typing import Self

from capd.client.session import Session
from capd.core import json_text
from capd.core.image import Image
from capd.harnesses.base import Tool, ToolResult
from capd.harnesses.kit import Kit
from capd.protos import harness_pb2 as pb


class RemoteKit(Kit):
    def __init__(self, session: Session, harnesses: Sequence[str]) -> None:
        self._link = session._link_to("capd.v1.Harness")
        self._harnesses = harnesses

    @classmethod
    async def open(cls, session: Session, harnesses: Sequence[str]) -> Self:
        kit = cls(session, harnesses)
        request = pb.ListToolsRequest(harnesses=harnesses)
        listed = await kit._link.call("ListTools", request, pb.ListToolsResponse)
        kit.tools = [
            Tool(
                t.name,
                t.description,
                json.loads(t.schema_json),
                functools.partial(kit.call, t.name),
            )
            for t in listed.tools
        ]
        return kit

    async def close(self) -> None:
        """The daemon keeps the tools until the session ends."""

    async def _call(self, name: str, arguments_json: str) -> ToolResult:
        request = pb.CallToolRequest(
            harnesses=self._harnesses,
            name=json_text.encodable(name),
            arguments_json=json_text.encodable(arguments_json),
        )
        # Each call that the tool makes has its own deadline.
        result = await self._link.call("CallTool", request, pb.CallToolResponse, timeout=None)
        images = [Image._from_wire(image) for image in result.images]
        return ToolResult(result.text, images, result.is_error)
