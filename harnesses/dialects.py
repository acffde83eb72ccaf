"""A tool's spec, as each provider's API takes it."""

import copy
from collections.abc import Callable
from typing import Any

from capd.core import errors
from capd.harnesses.base import Tool

_Spec = dict[str, Any]

_DIALECTS: dict[str, Callable[[_Spec, _Spec], _Spec]] = {
    "anthropic": lambda head, schema: {**head, "input_schema": schema},
    "chat": lambda head, schema: {"type": "function", "function": {**head, "parameters": schema}},
    "gemini": lambda head, schema: {**head, "parameters_json_schema": schema},
    "mcp": lambda head, schema: {**head, "inputSchema": schema},
    "openai": lambda head, schema: {
        "type": "function",
        **head,
        "parameters": schema,
        "strict": False,
    },
}


def specs(tools: list[Tool], dialect: str) -> list[_Spec]:
    if dialect not in _DIALECTS:
        raise errors.unknown("dialect", dialect, _DIALECTS)
    return [
        _DIALECTS[dialect](
            {"name": tool.name, "description": tool.description}, copy.deepcopy(dict(tool.schema))
        )
        for tool in tools
    ]
