"""`kit.specs` and `kit.call`, for schemas and names such as MCP servers send."""

import json

import jsonschema
import pytest
from anthropic.types import ToolParam
from google.genai import types
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionToolParam

import capd
from capd.harnesses import Harness, Tool, ToolResult
from tests.agents.servers import gemini, rules

_BOX = {
    "type": "object",
    "properties": {"size": {"type": "integer", "exclusiveMinimum": 0}, "$ref": {"const": "a"}},
    "required": ["size"],
}
_NESTED = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"box": {"$ref": "#/$defs/Box", "description": "What to pack."}},
    "required": ["box"],
    "$defs": {"Box": _BOX},
}
_TREE = {"type": "object", "properties": {"twigs": {"type": "array", "items": {"$ref": "#"}}}}
_DOUBLING = {
    f"d{n}": {"type": "object", "properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abc"}}
    for n in range(40)
}
SCHEMAS = {
    "pack": _NESTED,
    "files.pack": {"allOf": [{"$ref": "#/definitions/a~1b"}], "definitions": {"a/b": _BOX}},
    "files/pack": _TREE,
    "3d": {"oneOf": [_BOX, {"properties": {"size": {"type": "string"}}, "required": ["size"]}]},
    "n" * 80: {"$ref": "#/$defs/d0", "$defs": _DOUBLING},
    "old": {
        "properties": {
            "pair": {"type": "array", "items": [{"type": "string"}, {"type": "number"}]},
            "any": {"type": "array"},
            "far": {"$ref": "https://example.invalid/x"},
            "loop": {"$ref": "#/properties/loop"},
            "n": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True},
            "free": True,
        }
    },
    "bare": {},
}


class Odd(Harness):
    kinds = ("shell",)

    async def tools(self):
        def tool(name, schema):
            async def run(args):
                return ToolResult(name)

            return Tool(name, "Odd.", schema, run)

        return [tool(name, schema) for name, schema in SCHEMAS.items()]


@pytest.fixture(scope="module")
async def kit(daemon):
    async with daemon.session() as s, capd.harnesses.attach(s, Odd, "shell") as kit:
        yield kit


def checked(spec, dialect):
    """The name and the schema, once the spec has passed the dialect's rules."""
    if dialect == "gemini":
        types.FunctionDeclaration(**spec)
        gemini.check_declaration(spec["name"], spec["parameters_json_schema"])
        return spec["name"], spec["parameters_json_schema"]
    kinds = {"anthropic": ToolParam, "chat": ChatCompletionFunctionToolParam}
    rules.conforms(spec, kinds.get(dialect, FunctionToolParam))
    spec = spec.get("function", spec)
    named = spec["name"], spec.get("input_schema") or spec["parameters"]
    rules.check_function(*named)
    return named


@pytest.mark.parametrize("dialect", ["anthropic", "chat", "gemini", "openai"])
async def test_each_spec_is_one_that_its_dialect_accepts_and_can_be_called(kit, dialect):
    specs = [checked(spec, dialect) for spec in kit.specs(dialect)]
    assert [(await kit.call(name, {})).text for name, _ in specs[: len(SCHEMAS)]] == list(SCHEMAS)
    assert len(json.dumps(specs)) < 100_000
    nested, joined, tree, either = (schema for _, schema in specs[:4])
    box = nested["properties"]["box"]
    assert box["description"] == "What to pack."
    for schema in (box, joined):
        assert (schema["properties"]["size"]["type"], schema["required"]) == ("integer", ["size"])
        assert "$ref" in schema["properties"]
        assert "exclusiveMinimum" in json.dumps(schema)
    jsonschema.validate({"twigs": [{"twigs": [{"twigs": [{}]}]}]}, tree)
    assert [jsonschema.validate({"size": size}, either) for size in (1, "big")]
    assert either["required"] == ["size"]


async def test_mcp_gets_names_and_schemas_as_they_are(kit):
    spec = kit.specs("mcp")[0]
    assert spec == {"name": "pack", "description": "Odd.", "inputSchema": _NESTED}
    spec["inputSchema"]["$defs"].clear()
    assert kit.specs("mcp")[0]["inputSchema"]["$defs"]


async def test_an_unknown_dialect_is_named(kit):
    with pytest.raises(capd.NotFound, match="Did you mean 'gemini'"):
        kit.specs("gemeni")
