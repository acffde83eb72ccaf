"""Harnesses turn a session's capabilities into tools for a model."""

from capd.harnesses.attaching import attach
from capd.harnesses.base import Harness, Tool, ToolResult
from capd.harnesses.kit import Kit

__all__ = ["Harness", "Kit", "Tool", "ToolResult", "attach"]
