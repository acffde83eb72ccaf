"""OpenEnv's JSON-RPC at /mcp, through which its MCP client calls the tools of a connection."""

import uuid
from collections.abc import Mapping
from typing import Any

from capd.compat.openenv.protocol import Code, Refusal
from capd.compat.openenv.schemas import Action, parsed
from capd.compat.openenv.seat import Seat

PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD = -32700, -32600, -32601
_INVALID_PARAMS, _FAILED = -32602, -32000
_METHODS = ("openenv/session/create", "openenv/session/close", "tools/list", "tools/call")


def failure(id: object, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


async def answer(
    request: object, seats: Mapping[str, Seat], own: Seat | None = None
) -> dict[str, Any]:
    """`own` is the seat of the connection that the request came on, if it did."""
    if not isinstance(request, dict) or not isinstance(method := request.get("method"), str):
        return failure(None, _INVALID_REQUEST, "A request is an object with a method.")
    id, params = request.get("id"), request.get("params") or {}
    if method not in _METHODS:
        return failure(id, _NO_METHOD, f"The methods are: {', '.join(_METHODS)}.")
    if not isinstance(params, dict):
        return failure(id, _INVALID_PARAMS, "params is an object.")
    try:
        result = await _result(method, params, own or seats.get(str(params.get("session_id"))))
    except Refusal as refusal:
        code = _INVALID_PARAMS if refusal.code == Code.VALIDATION_ERROR else _FAILED
        return failure(id, code, str(refusal))
    return {"jsonrpc": "2.0", "id": id, "result": result}


async def _result(method: str, params: dict[str, Any], seat: Seat | None) -> dict[str, Any]:
    if method == "openenv/session/create":
        # A name only. The connection that takes it is the session, so nothing can be left behind.
        return {"session_id": str(uuid.uuid4())}
    if method == "openenv/session/close":
        if seat:
            await seat.leave()
        return {"session_id": params.get("session_id"), "closed": True}
    if seat is None:
        raise Refusal(
            Code.SESSION_ERROR,
            "Tools belong to an episode. Connect to /ws?session_id=ID, reset, and send that "
            "session_id here.",
        )
    if method == "tools/list":
        return {
            "tools": [
                {"name": one.name, "description": one.description, "inputSchema": one.input_schema}
                for one in seat.tools()
            ]
        }
    call = {"tool_name": params.get("name"), "arguments": params.get("arguments") or {}}
    data = await seat.step(parsed(call, Action))
    result = data["observation"]["result"]
    return {**result, "isError": result["is_error"], "reward": data["reward"], "done": data["done"]}
