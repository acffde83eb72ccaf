"""An environment's own tools, and those of the MCP servers that it mounts."""

from capd.capabilities.tools.mcp_spec import Mcp
from capd.capabilities.tools.spec import Tools

__all__ = ["Mcp", "Tools"]
