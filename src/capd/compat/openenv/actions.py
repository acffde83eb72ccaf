"""A server's actions as tools, and its observations as their results."""

import base64
import contextlib
import json
from collections.abc import Mapping
from typing import Any

from capd.capabilities.tools.client import ToolSpec
from capd.compat.openenv.protocol import Refusal
from capd.core.image import Image
from capd.core.tool_result import ToolResult

STEP = "step"
_OVER = "The episode is over. Call no more tools."


def step_tool(action: Mapping[str, Any]) -> ToolSpec:
    """Every action inherits `metadata`, which is not for a model to fill in."""
    fields = dict(action.get("properties", {}))
    if "metadata" not in action.get("required", ()):
        fields.pop("metadata", None)
    about = f"Takes one action in the environment. {action.get('description', '')}".strip()
    return ToolSpec(STEP, about, {"type": "object", **action, "properties": fields})


def may_list_tools(action: Mapping[str, Any]) -> bool:
    """A server passes `list_tools` on only if its action is MCP's, or the bare base class."""
    fields = set(action.get("properties", ()))
    bare = action.get("title") == "Action" and fields <= {"metadata"}
    return bare or fields >= {"type", "tool_name", "arguments"}


def takes_answer(action: Mapping[str, Any]) -> bool:
    """As `capd openenv` does."""
    kind = action.get("properties", {}).get("type")
    kinds = kind.get("enum") if isinstance(kind, dict) else None
    return may_list_tools(action) and isinstance(kinds, list) and "answer" in kinds


def listed_tools(observation: object) -> dict[str, ToolSpec]:
    listed = observation.get("tools") if isinstance(observation, dict) else None
    return {
        tool["name"]: ToolSpec(tool["name"], str(tool.get("description") or ""), schema)
        for tool in (listed if isinstance(listed, list) else ())
        if isinstance(tool, dict) and isinstance(tool.get("name"), str)
        if isinstance(schema := tool.get("input_schema", tool.get("inputSchema")), dict)
    }


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def step_result(data: Mapping[str, Any]) -> ToolResult:
    shown = {key: data.get(key) for key in ("observation", "reward")}
    return ToolResult(as_text({**shown, "done": bool(data.get("done"))}))


def tool_result(data: Mapping[str, Any]) -> ToolResult:
    """What an MCP-style tool said, without its wrapping."""
    seen = data.get("observation")
    if not isinstance(seen, dict) or not {"result", "error"} & set(seen):
        return step_result(data)
    result, error = seen.get("result"), seen.get("error")
    texts, images, failed = [], [], bool(error)
    if error:
        texts.append(str(error.get("message", error) if isinstance(error, dict) else error))
    elif isinstance(result, dict) and isinstance(result.get("content"), list):
        failed = bool(result.get("is_error") or result.get("isError"))
        for block in result["content"]:
            if image := _image(block):
                images.append(image)
            elif isinstance(block, dict) and isinstance(block.get("text"), str):
                texts.append(block["text"])
            else:
                texts.append(as_text(block))
    else:
        texts.append(result if isinstance(result, str) else as_text(result))
    return ToolResult("\n".join(texts + [_OVER] * bool(data.get("done"))), images, failed)


def refused(refusal: Refusal) -> ToolResult:
    """pydantic's complaints come as a list, beside a message that says nothing."""
    listed = refusal.details.get("errors")
    complaints = [
        f"{'.'.join(map(str, one['loc']))}: {one.get('msg')}".removeprefix(": ")
        for one in (listed if isinstance(listed, list) else ())
        if isinstance(one, dict) and isinstance(one.get("loc"), list)
    ]
    return ToolResult(f"The action was refused. {'; '.join(complaints) or refusal}", is_error=True)


def after_the_end() -> ToolResult:
    return ToolResult(_OVER, is_error=True)


def _image(block: object) -> Image | None:
    if isinstance(block, dict) and block.get("type") == "image":
        with contextlib.suppress(ValueError):
            return Image.from_bytes(base64.b64decode(str(block.get("data"))))
    return None
