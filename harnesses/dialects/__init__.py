"""A tool's spec, as each provider's API takes it."""

import copy
import hashlib
import re
from collections.abc import Callable, Iterable
from typing import Any

from capd.core import errors, json_text
from capd.harnesses.base import Tool
from capd.harnesses.dialects import schemas

_Spec = dict[str, Any]
_LONGEST_NAME = 64


def portable_name(name: str) -> str:
    """A name that every provider accepts. Two names stay two."""
    if len(name) <= _LONGEST_NAME and re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]*", name):
        return name
    digest = hashlib.sha256(json_text.encodable(name).encode()).hexdigest()[:6]
    plain = re.sub(r"[^a-zA-Z0-9_-]|^(?=[0-9-])", "_", name)
    return f"{plain[: _LONGEST_NAME - len(digest) - 1]}_{digest}"


def _function(tool: Tool, key: str, schema: _Spec | None = None) -> _Spec:
    return {
        "name": portable_name(tool.name),
        "description": tool.description,
        key: schema or schemas.self_contained(tool.schema),
    }


_DIALECTS: dict[str, Callable[[Tool], _Spec]] = {
    "anthropic": lambda tool: _function(tool, "input_schema"),
    "chat": lambda tool: {"type": "function", "function": _function(tool, "parameters")},
    "gemini": lambda tool: _function(
        tool, "parameters_json_schema", schemas.for_gemini(tool.schema)
    ),
    "mcp": lambda tool: {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": {**copy.deepcopy(dict(tool.schema)), "type": "object"},
    },
    # Strict mode would make every optional argument a required one.
    "openai": lambda tool: {"type": "function", **_function(tool, "parameters"), "strict": False},
}


def specs(tools: Iterable[Tool], dialect: str) -> list[_Spec]:
    if not isinstance(dialect, str) or dialect not in _DIALECTS:
        raise errors.unknown("dialect", dialect, _DIALECTS)
    return [_DIALECTS[dialect](tool) for tool in tools]
