"""What `forward("cdp")` leads to: the HTTP and WebSocket face of --remote-debugging-port."""

import asyncio
import contextlib
import ipaddress
import json
import socket
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from capd.capabilities.browser.bridge import Bridge, OneTargetBridge
from capd.capabilities.browser.devtools import DevTools, Refused
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.running import RunningBrowser
from capd.core.errors import LimitExceeded
from capd.core.limits import CHUNK_BYTES

_HEAD_SECONDS = 60
_MOST_CLIENTS = 32


class Clients:
    """A session's CDP connections."""

    def __init__(self) -> None:
        self._serving: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._serving)

    async def admit(self, browser: RunningBrowser) -> socket.socket:
        """The client's end of a new one."""
        if len(self) >= _MOST_CLIENTS:
            raise LimitExceeded(f"A browser serves at most {_MOST_CLIENTS} CDP connections.")
        ours, theirs = socket.socketpair()
        streams = await asyncio.open_unix_connection(sock=ours, limit=CHUNK_BYTES)
        self._serving.add(serving := asyncio.create_task(_serve(*streams, browser)))
        serving.add_done_callback(self._serving.discard)
        return theirs

    def close(self) -> None:
        for serving in self._serving:
            serving.cancel()


async def _serve(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, browser: RunningBrowser
) -> None:
    with (
        contextlib.closing(writer),
        contextlib.suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError),
    ):
        async with asyncio.timeout(_HEAD_SECONDS):
            head = await reader.readuntil(b"\r\n\r\n")
        request, *lines = head.decode("latin-1").split("\r\n")
        _, target, _ = request.split(" ")
        fields = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        host = headers.get("host", "localhost")
        path, _, query = target.partition("?")
        if _comes_from_a_site(host, headers):
            _respond(writer, HTTPStatus.FORBIDDEN, "Web pages may not use this endpoint.")
        elif path.startswith("/devtools/page/"):
            bridge = OneTargetBridge(reader, writer, path.rpartition("/")[2])
            await bridge.carry(head, browser.pipe)
        elif "upgrade" in headers:
            try:
                await _BrowserBridge(reader, writer, browser).carry(head, browser.pipe)
            finally:
                browser.downloads.claim()  # Chromium forgets where they go when a client leaves
        else:
            try:
                async with asyncio.timeout(_HEAD_SECONDS):
                    answer = await _answer(browser.devtools, path, unquote(query), host)
            except Refused as refusal:
                _respond(writer, HTTPStatus.NOT_FOUND, str(refusal))
            else:
                _respond(writer, HTTPStatus.OK, answer)


class _BrowserBridge(Bridge):
    """Keeps downloads going to /workspace: a folder that the client names is not on our side."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, browser: RunningBrowser
    ) -> None:
        super().__init__(reader, writer)
        self._downloads = browser.downloads

    def to_browser(self, command: Json) -> None:
        params = command.get("params") or {}
        if command["method"] == "Browser.setDownloadBehavior" and "browserContextId" not in params:
            command["params"] = params | self._downloads.behavior
        super().to_browser(command)


def _comes_from_a_site(host: str, headers: dict[str, str]) -> bool:
    """A page in the caller's own browser can reach the forwarded port. Chromium checks the same."""
    name = urlsplit(f"//{host}").hostname or ""
    try:
        if name != "localhost":
            ipaddress.ip_address(name)
    except ValueError:
        return True
    origin = headers.get("origin")
    foreign = origin is not None and urlsplit(origin).netloc not in (host, "devtools")
    return foreign or headers.get("sec-fetch-site", "none") != "none"


async def _answer(devtools: DevTools, path: str, query: str, host: str) -> object:
    match path.strip("/").split("/"):
        case ["json", "version"]:
            version = await devtools.call("Browser.getVersion")
            return {
                "Browser": version["product"],
                "Protocol-Version": version["protocolVersion"],
                "User-Agent": version["userAgent"],
                "V8-Version": version["jsVersion"],
                "webSocketDebuggerUrl": f"ws://{host}/devtools/browser/session",
            }
        case ["json"] | ["json", "list"]:
            targets = (await devtools.call("Target.getTargets"))["targetInfos"]
            return [_describe(target, host) for target in targets]
        case ["json", "new"]:
            made = await devtools.call("Target.createTarget", url=query or "about:blank")
            found = await devtools.call("Target.getTargetInfo", targetId=made["targetId"])
            return _describe(found["targetInfo"], host)
        case ["json", "activate", target]:
            await devtools.call("Target.activateTarget", targetId=target)
            return "Target activated"
        case ["json", "close", target]:
            await devtools.call("Target.closeTarget", targetId=target)
            return "Target is closing"
    raise Refused("There is no such path. Start from /json/version or /json/list.")


def _describe(target: Json, host: str) -> Json:
    return {
        "id": target["targetId"],
        **{key: target[key] for key in ("type", "title", "url")},
        "webSocketDebuggerUrl": f"ws://{host}/devtools/page/{target['targetId']}",
    }


def _respond(writer: asyncio.StreamWriter, status: HTTPStatus, answer: object) -> None:
    body = json.dumps(answer).encode()
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    writer.write(head.encode() + body)
