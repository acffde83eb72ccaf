"""What every request passes first: the Host header, the token, and the response's headers.

The token is the first part of the path, so it goes with every picture and script by itself. A
cookie would also go to whatever else listens on this host, since cookies know no ports.
"""

import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from capd.core.address import LOOPBACK

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if refusal := self._refusal(scope):
            await refusal(scope, receive, send_guarded)
        else:
            await self._app({**scope, "root_path": f"/{self._token}"}, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        if not LOOPBACK.fullmatch(Headers(scope=scope).get("host", "")):
            return PlainTextResponse("capd view answers only as 127.0.0.1 or localhost.\n", 403)
        given, slash, _ = scope["path"][1:].partition("/")
        if not hmac.compare_digest(given.encode(errors="replace"), self._token.encode()):
            advice = "Open the whole address that capd view printed: it ends in a token.\n"
            return PlainTextResponse(advice, 403)
        return None if slash else RedirectResponse(f"/{self._token}/")
