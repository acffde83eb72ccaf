"""An MCP server with no dependencies, for a session's own Python. It lists its tools in pages."""

import json
import os
import sys

calls = 0
print("A banner, which is not JSON.", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    if "id" not in request or params.get("name") == "hang":
        continue
    if params.get("name") == "die":
        sys.exit("last words")
    if method == "initialize":
        about = {"name": "counter", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        reply = {"result": {**result, "serverInfo": about}}
    elif method == "tools/list":
        names, more = (
            (["hang", "die"], {}) if "cursor" in params else (["count"], {"nextCursor": "2"})
        )
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
        reply = {"result": {"tools": tools, **more}}
    elif method == "tools/call":
        calls += 1
        reply = {"result": {"content": [{"type": "text", "text": f"{calls} {os.getcwd()}"}]}}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
