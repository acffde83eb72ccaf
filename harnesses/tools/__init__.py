"""An environment's own tools, and those of the MCP servers that it mounts."""

from capd.harnesses.tools.harness import McpHarness, ToolsHarness

__all__ = ["McpHarness", "ToolsHarness"]
