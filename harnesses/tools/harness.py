"""Harnesses that offer whatever tools their capability describes."""

import functools
from collections.abc import Sequence
from typing import ClassVar

from capd.capabilities.tools.client import ToolsClient
from capd.harnesses.base import Harness, Tool


class ToolsHarness(Harness):
    kinds: ClassVar[tuple[str, ...]] = ("tools",)

    async def tools(self) -> Sequence[Tool]:
        client: ToolsClient = self.session[self.capability]
        return [
            Tool(one.name, one.description, one.schema, functools.partial(client.call, one.name))
            for one in await client.describe()
        ]


class McpHarness(ToolsHarness):
    kinds = ("mcp",)
