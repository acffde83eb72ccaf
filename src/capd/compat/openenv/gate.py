"""What every request passes first. A web page may open a WebSocket to any address, loopback too."""

import base64
import hmac

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from capd.compat.openenv.protocol import TOKEN_VARIABLE
from capd.core.address import LOOPBACK


class Gate:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (refusal := self._refusal(scope)) is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # before it is accepted, that is HTTP 403
        else:
            status, why = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            await JSONResponse({"detail": why}, status, headers)(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # Some libraries send the server's own origin. No page has it, since none is served.
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return 403, "Web pages may not call this server."
        if self._token is None:
            local = LOOPBACK.fullmatch(host)
            return None if local else (403, f"Without ${TOKEN_VARIABLE}, it is localhost alone.")
        given = _credential(headers.get("authorization", ""))
        if scope["path"] == "/health" or hmac.compare_digest(given, self._token.encode()):
            return None
        return 401, "Send the header `Authorization: Bearer TOKEN`."


def _credential(header: str) -> bytes:
    """A bearer's token, or the password in a URL, for tools that can set no header."""
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
