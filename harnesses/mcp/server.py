"""A kit as an MCP server, on any transport."""

import base64
from typing import Any

from capd.core import errors
from capd.core.version import __version__
from capd.harnesses.base import ToolResult
from capd.harnesses.kit import Kit

try:
    from mcp import types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server
except ImportError:
    raise errors.missing_extra("mcp", "MCP") from None

__all__ = ["server_of", "stdio_server"]


def server_of(kit: Kit) -> Server[Any]:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool(**spec) for spec in kit.specs("mcp")])

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            result = await kit.call(params.name, params.arguments)
        except errors.Error as error:  # such as the end of its steps, which the model should read
            result = ToolResult(str(error), is_error=True)
        content: list[types.ContentBlock] = [
            types.ImageContent(
                data=base64.b64encode(image.data).decode(), mime_type=image.media_type
            )
            for image in result.images
        ]
        if result.text or not content:
            content.insert(0, types.TextContent(text=result.text))
        return types.CallToolResult(content=content, is_error=result.is_error)

    return Server("capd", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
