"""`session.tools`, and a mounted MCP server's `session[name]`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from capd.core import json_text
from capd.core.capability import Link
from capd.core.image import Image
from capd.core.tool_result import ToolResult
from capd.protos import tools_pb2 as pb


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments."""


class ToolsClient:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def describe(self) -> list[ToolSpec]:
        """The tools that the caller may use."""
        # The daemon keeps each tool's own timeout.
        specs = await self._link.call(
            "Describe", pb.DescribeToolsRequest(), pb.ToolSpecs, timeout=None
        )
        return [ToolSpec(t.name, t.description, json.loads(t.schema_json)) for t in specs.tools]

    async def call(self, name: str, args: Mapping[str, Any] | None = None) -> ToolResult:
        request = pb.InvokeToolRequest(
            name=json_text.encodable(str(name)),
            arguments_json=json_text.dumps(args or {}, "A tool's arguments"),
        )
        outcome = await self._link.call("Invoke", request, pb.ToolOutcome, timeout=None)
        images = [Image._from_wire(image) for image in outcome.images]
        return ToolResult(outcome.text, images, outcome.is_error)
