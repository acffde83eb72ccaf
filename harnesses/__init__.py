"""Harnesses turn a session's capabilities into tools for a model."""

from typing import TYPE_CHECKING

from capd.core.lazy import lazy_names

if TYPE_CHECKING:
    from capd.harnesses.attaching import attach
    from capd.harnesses.base import Harness, Tool, ToolResult
    from capd.harnesses.gateway import Gateway
    from capd.harnesses.kit import Kit
else:  # the policy server is imported where gRPC is not installed
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "Gateway": "capd.harnesses.gateway",
            "Harness": "capd.harnesses.base",
            "Kit": "capd.harnesses.kit",
            "Tool": "capd.harnesses.base",
            "ToolResult": "capd.harnesses.base",
            "attach": "capd.harnesses.attaching",
            "ssh": "capd.harnesses.ssh",
        },
    )

__all__ = ["Gateway", "Harness", "Kit", "Tool", "ToolResult", "attach"]
