"""A session's tools, for any MCP client."""
