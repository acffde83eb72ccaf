"""The tools of one or more harnesses, ready to offer to a model."""

import abc
from collections.abc import Mapping
from typing import Any

from capd.core import json_text
from capd.harnesses import dialects
from capd.harnesses.base import Tool, ToolResult


class Kit(abc.ABC):
    """What `capd.harnesses.attach` gives."""

    tools: list[Tool]

    def specs(self, dialect: str) -> list[dict[str, Any]]:
        """The tools as function specs for "chat", "openai", "anthropic", "gemini" or "mcp"."""
        return dialects.specs(self.tools, dialect)

    async def call(self, name: str, args: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Runs a tool. `args` is a dict, or JSON text just as the model wrote it.

        The model's mistakes come back as a result with `is_error`. Our faults, and the end of
        the agent's steps or time, are raised.
        """
        if not isinstance(args, str):
            plain = dict(args) if isinstance(args, Mapping) else {} if args is None else args
            args = json_text.dumps(plain, "A tool's arguments", allow_nan=True)
        renamed = {dialects.portable_name(tool.name): tool.name for tool in self.tools}
        return await self._call(renamed.get(str(name), str(name)), args)

    @abc.abstractmethod
    async def _call(self, name: str, arguments_json: str) -> ToolResult: ...

    @abc.abstractmethod
    async def close(self) -> None: ...
