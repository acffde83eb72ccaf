"""Tool calls in plain text, for a model whose chat template has none: `read("notes.txt")`."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from typing import Any

from capd.harnesses.base import Tool

_START = re.compile(r"^[ \t`]*([\w.-]+)\(", re.MULTILINE)
_FENCE = re.compile(r"```\w*\s*$")
_MOST_TRIES = 50  # at finding the bracket that closes a call


def describe(tools: Sequence[Tool]) -> str:
    lines = ["To use a tool, reply with only its call."]
    for tool in tools:
        required = tool.schema.get("required", ())
        shown = [_parameter(name, kind, name in required) for name, kind in _fields(tool).items()]
        lines.append(f"{tool.name}({', '.join(shown)}): {tool.description}")
    return "\n".join(lines)


def write(name: str, args: dict[str, Any], tools: Sequence[Tool]) -> str:
    fields = next((list(_fields(tool)) for tool in tools if tool.name == name), [])
    shown = [
        f"{'' if at == 0 and [key] == fields[:1] else f'{key}='}{_literal(value)}"
        for at, (key, value) in enumerate(args.items())
    ]
    return f"{name}({', '.join(shown)})"


def read(text: str, tools: Sequence[Tool]) -> tuple[str, str, dict[str, Any] | str] | None:
    """The first call that begins a line: the text before it, its tool and its arguments.

    Arguments that cannot be read stay text.
    """
    by_name = {tool.name: tool for tool in tools}
    if not (start := next((m for m in _START.finditer(text) if m[1] in by_name), None)):
        return None
    before, rest = _FENCE.sub("", text[: start.start()]).strip(), text[start.end() :]
    ends = [at for at, character in enumerate(rest) if character == ")"]
    for end in ends[:_MOST_TRIES] + ends[_MOST_TRIES:][-1:]:
        if (args := _arguments(rest[:end], list(_fields(by_name[start[1]])))) is not None:
            return before, start[1], args
    return before, start[1], rest.strip().removesuffix(")")


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_word = node.id in ("true", "false", "null")
        return ast.Constant(json.loads(node.id)) if is_word else node


def _arguments(text: str, fields: list[str]) -> dict[str, Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            call = _JsonWords().visit(ast.parse(f"f({text})", mode="eval").body)
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            return None
        given = [*zip(fields, call.args, strict=False), *((k.arg, k.value) for k in call.keywords)]
        args = {name: ast.literal_eval(value) for name, value in given if name}
        json.dumps(args, allow_nan=False)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return args if len(args) == len(call.args) + len(call.keywords) else None


def _fields(tool: Tool) -> dict[str, Any]:
    return dict(tool.schema.get("properties") or {})


def _parameter(name: str, schema: Any, required: bool) -> str:
    """Small models do best with little, so text, the usual type, is not spelled out."""
    shown = {key: v for key, v in schema.items() if key != "title"} if type(schema) is dict else {}
    default = "" if required else f" = {_literal(shown.pop('default', None))}"
    if shown in ({}, {"type": "string"}):
        return f"{name}{default}"
    is_simple = list(shown) == ["type"] and isinstance(shown["type"], str)
    return f"{name}: {shown['type'] if is_simple else _literal(shown)}{default}"


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
