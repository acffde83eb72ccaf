"""An OpenEnv server from outside: its address, what it says of itself, and one connection."""

import asyncio
import contextlib
import http.client
import json
import re
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from capd.compat.openenv.protocol import MAX_FRAME_BYTES, TOKEN_VARIABLE, Code, Refusal
from capd.core import errors
from capd.core.address import LOOPBACK
from capd.harnesses.shell.text import clipped

_CONNECT_SECONDS = 20.0
_CLOSE_SECONDS = 2.0
_MOST_MESSAGE_CHARS = 2000
_NOT_ADMITTED = (Code.CAPACITY_REACHED, Code.SESSION_ERROR, "FACTORY_ERROR")
_URL = re.compile(r"(?:(?:http|ws)(s?)://)?([\w.:\[\]-]+)((?:/[\w.~%/-]*?)??)(?:/ws)?/*", re.ASCII)


@dataclass(frozen=True)
class Remote:
    url: str
    """With http or https, and no slash at its end."""
    token: str | None = field(default=None, repr=False)

    @classmethod
    def at(cls, text: str, token: str | None) -> Self:
        if match := _URL.fullmatch(text.strip()):
            url = f"http{match[1] or ''}://{match[2]}{match[3]}"
            with contextlib.suppress(ValueError):
                if (parts := urlsplit(url)).hostname and parts.port != 0:
                    return cls(url, token)
        shown = "That" if {"@", "?"} & set(text) else repr(text[:200])  # it may hold a password
        raise errors.InvalidArgument(
            f"{shown} is not an OpenEnv server's URL. Write it as openenv:http://HOST:PORT, with "
            f"no query or password. A token goes in ${TOKEN_VARIABLE}."
        )

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    @property
    def is_local(self) -> bool:
        return bool(LOOPBACK.fullmatch(urlsplit(self.url).netloc))

    def fault(self, what: str) -> errors.Unavailable:
        return errors.Unavailable(f"The OpenEnv server at {self.url} {what.rstrip('.')}.")

    def page(self, path: str) -> dict[str, Any] | None:
        """The JSON object at `path`, or None if there is none. It blocks."""
        request = urllib.request.Request(self.url + path)
        for name, value in self.headers.items():
            request.add_unredirected_header(name, value)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({} if self.is_local else None)
        )
        try:
            with opener.open(request, timeout=_CONNECT_SECONDS) as response:
                found = json.loads(response.read(MAX_FRAME_BYTES))
        except urllib.error.HTTPError as error:
            error.close()
            if error.code in (401, 403):
                raise errors.Unauthenticated(
                    f"The server at {self.url} refuses {'this' if self.token else 'a call with no'}"
                    f" token (HTTP {error.code}). Set {TOKEN_VARIABLE} to the one that it expects."
                ) from None
            if error.code >= 500:
                raise self.fault(f"answers HTTP {error.code}. Try again once it is up") from None
            return None
        except (http.client.HTTPException, ValueError, RecursionError):
            return None
        except OSError as error:
            raise self.fault(
                f"cannot be reached: {getattr(error, 'reason', error)}. Start it, or check the URL"
            ) from None
        return found if isinstance(found, dict) else None


class Line:
    """One connection, and so one of the server's sessions. It is never opened a second time."""

    def __init__(self, remote: Remote, socket: ClientConnection) -> None:
        self._remote = remote
        self._socket = socket

    @classmethod
    async def open(cls, remote: Remote, timeout: float) -> Self:
        """Raises the `Refusal` of a server that is full."""
        try:
            socket = await connect(
                f"ws{remote.url.removeprefix('http')}/ws",
                additional_headers=remote.headers,
                proxy=None if remote.is_local else True,
                open_timeout=max(timeout, _CONNECT_SECONDS),
                close_timeout=_CLOSE_SECONDS,
                ping_timeout=None,  # a step that blocks the server has its own deadline
                max_size=MAX_FRAME_BYTES,
                compression=None,
            )
        except (OSError, WebSocketException, ValueError, ImportError) as error:
            # The last two are of a redirect to no URL, and of a SOCKS proxy's missing library.
            raise remote.fault(f"takes no connection at /ws: {error}") from None
        line = cls(remote, socket)
        try:
            # A full server accepts first, so only an answer shows that there is a place.
            await line.ask({"type": "state"}, max(timeout, _CONNECT_SECONDS))
        except BaseException as error:
            if isinstance(error, Refusal) and error.code not in _NOT_ADMITTED:
                return line  # it has no state before a reset
            await line.close()
            if isinstance(error, Refusal) and error.code != Code.CAPACITY_REACHED:
                raise remote.fault(f"opens no session ({error.code}): {error}") from None
            raise
        return line

    async def ask(self, frame: dict[str, Any], timeout: float) -> dict[str, Any]:
        """The answer's data. After `Unavailable`, an answer could be an earlier frame's."""
        kind = frame["type"]
        try:
            async with asyncio.timeout(timeout):
                with contextlib.suppress(ConnectionClosed):  # it may have said why before it left
                    await self._socket.send(json.dumps(frame))
                text = await self._socket.recv()
        except TimeoutError:
            raise self._remote.fault(
                f"did not answer a {kind} in {timeout:g} s. If it needs longer, raise the task's "
                "argument call_timeout"
            ) from None
        except ConnectionClosed as error:
            raise self._remote.fault(f"lost its connection during a {kind}: {error}") from None
        try:
            answer = json.loads(text)
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict) and isinstance(data := answer.get("data"), dict):
            if answer.get("type") == "error":
                raise Refusal(str(data.get("code")), _said(data), data)
            if answer.get("type") == ("state" if kind == "state" else "observation"):
                return data
        raise self._remote.fault(f"answered a {kind} with {text[:200]!r}, which is not OpenEnv")

    async def close(self) -> None:
        try:
            with contextlib.suppress(ConnectionClosed, TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._socket.send('{"type": "close"}')
                    await self._socket.close()
        finally:
            self._socket.transport.abort()


def _said(error: dict[str, Any]) -> str:
    """A long message keeps its end, which is where a traceback names the cause."""
    return clipped(str(error.get("message") or "(no message)"), _MOST_MESSAGE_CHARS)
