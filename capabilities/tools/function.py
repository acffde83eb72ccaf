"""An author's function as a tool, and its running in a worker."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from capd.capabilities.tools.outlet import Outlet
from capd.core import errors
from capd.core.arguments import Arguments, as_json
from capd.core.image import Image
from capd.core.tool_result import ToolResult
from capd.protos import tools_pb2 as pb

if TYPE_CHECKING:
    from capd.capabilities.tools.spec import Tools

_OUTAGES = (errors.Unavailable, errors.Crashed, errors.InternalError)


@dataclass(frozen=True)
class FunctionTool:
    name: str
    description: str
    function: Callable[..., Any]
    arguments: Arguments
    timeout: float
    in_sandbox: bool
    session_parameter: str | None
    task_parameter: str | None


@dataclass(frozen=True)
class Invocation:
    name: str
    args: dict[str, Any]
    outlet: Outlet


async def invoke(tools: "Tools", session: Any, task: Any, call: Invocation) -> pb.ToolOutcome:
    """Runs in a worker."""
    tool = tools.functions[call.name]
    try:
        args = tool.arguments.check_from_model(call.args)
        for parameter, value in ((tool.session_parameter, session), (tool.task_parameter, task)):
            if parameter:
                args[parameter] = value
        returned = tool.function(**args)
        result = _as_result(await returned if inspect.isawaitable(returned) else returned)
        return call.outlet.outcome(result)
    except BaseException as error:
        if isinstance(error, _OUTAGES) and not isinstance(error, errors.Restarting):
            raise call.outlet.fault(error) from None
        kind = "" if isinstance(error, errors.Error) else f"{type(error).__name__}: "
        return call.outlet.mistake(f"{kind}{error}".removesuffix(": "))


def _as_result(value: Any) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    if images := [item for item in items if isinstance(item, Image)]:
        rest = (_as_text(item) for item in items if not isinstance(item, Image))
        return ToolResult("\n".join(rest), images)
    return ToolResult(_as_text(value))


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    try:
        return as_json(value)
    except TypeError:
        return msgspec.to_builtins(value, enc_hook=str)
