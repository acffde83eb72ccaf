"""`capd openenv`: a daemon's tasks, served in OpenEnv's protocol."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import Callable
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from capd.client.daemon import Daemon
from capd.client.records import Manifest
from capd.compat.openenv import rpc
from capd.compat.openenv.gate import Gate
from capd.compat.openenv.protocol import (
    MAX_FRAME_BYTES,
    TOKEN_VARIABLE,
    Code,
    Refusal,
    openenv_token,
)
from capd.compat.openenv.schemas import Action, Reset, parsed, schemas
from capd.compat.openenv.seat import Seat, full
from capd.core import errors, json_text
from capd.core.address import LOOPBACK, Address
from capd.core.version import __version__
from capd.evals.targets import Target, reach
from capd.viewer import hosting

_STANDARD = "1.0.0"  # of OpenEnv's HTTP API; its validator reads this from info.version
_MOST_UNANSWERED = 16
_LEAVING_SECONDS = 10.0


async def serve(
    target: Target,
    daemon_token: str | None,
    unisolated: bool,
    listen: str,
    announce: Callable[[str], None],
) -> None:
    """Until SIGINT or SIGTERM."""
    token = openenv_token()
    address = _checked_address(listen, token)
    async with contextlib.AsyncExitStack() as stack:
        remedy = "Choose another with --listen HOST:PORT."
        listener = stack.enter_context(hosting.listen(address.host, address.port, remedy))
        daemon, _ = await reach(target, daemon_token, unisolated, stack)
        await daemon.sessions()  # an agent's token is refused here, not at each reset
        front = _Front(daemon, await daemon.manifest())
        stack.push_async_callback(front.close)
        await hosting.host(
            Gate(front.app, token),
            listener,
            lambda: announce(f"http://{address.host}:{listener.getsockname()[1]}"),
            ws="websockets-sansio",
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,
            ws_ping_timeout=600.0,  # a trainer may block its loop while it samples
        )


def _checked_address(listen: str, token: str | None) -> Address:
    try:
        address = Address.parse(listen)
    except errors.InvalidArgument:
        address = Address()
    if not address.host or address.secure:
        raise errors.InvalidArgument(
            f"--listen takes HOST:PORT, not {listen!r:.80}. For TLS, put a proxy in front."
        )
    if token is None and not LOOPBACK.fullmatch(address.host):
        raise errors.InvalidArgument(
            f"Whoever reaches {address.target} could run the environment's tools. Set "
            f"{TOKEN_VARIABLE} to a token that clients must send, or listen on 127.0.0.1."
        )
    return address


class _Front:
    def __init__(self, daemon: Daemon, manifest: Manifest) -> None:
        self._daemon = daemon
        self._manifest = manifest
        self._seats: dict[str, Seat] = {}
        self._endings: set[asyncio.Task[None]] = set()
        self._routes = [
            Route("/health", self.health),
            Route("/metadata", self.metadata),
            Route("/schema", self.schema),
            Route("/mcp", self.mcp, methods=["POST"]),
        ]
        more = Route("/openapi.json", self.openapi), WebSocketRoute("/ws", self.connection)
        self.app = Starlette(routes=[*self._routes, *more])

    async def close(self) -> None:
        """A daemon that was only borrowed goes on, so its sessions are closed one by one."""
        leaving = {*self._endings, *(asyncio.create_task(s.leave()) for s in self._seats.values())}
        if leaving:
            await asyncio.wait(leaving, timeout=_LEAVING_SECONDS)

    async def health(self, request: Request) -> Response:
        """Whether the daemon answers."""
        try:
            await self._daemon._greet()
        except errors.Error:
            return _json({"status": "unhealthy"}, 503)
        return _json({"status": "healthy"})

    async def metadata(self, request: Request) -> Response:
        """The environment's name and its tasks."""
        about = "Do the task with its tools, and then give your answer."
        tasks = {name: info.description for name, info in self._manifest.tasks.items()}
        name = self._manifest.name
        return _json({"name": name, "description": about, "version": __version__, "tasks": tasks})

    async def schema(self, request: Request) -> Response:
        """JSON Schemas for the frames at /ws."""
        return _json(schemas())

    async def openapi(self, request: Request) -> Response:
        paths = {
            route.path: {
                method.lower(): {
                    "summary": route.endpoint.__doc__,
                    "responses": {"200": {"description": "A JSON object."}},
                }
                for method in (route.methods or set()) - {"HEAD"}
            }
            for route in self._routes
        }
        info = {"title": self._manifest.name, "version": _STANDARD}
        return _json({"openapi": "3.1.0", "info": info, "paths": paths})

    async def mcp(self, request: Request) -> Response:
        """JSON-RPC, for the tools of a connection's episode."""
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_FRAME_BYTES:
                    why = f"A request has at most {MAX_FRAME_BYTES >> 20} MiB."
                    return _json(rpc.failure(None, rpc.PARSE_ERROR, why), 413)
            asked = json_text.loads(body.decode("utf-8-sig", "replace"), "A request")
        except (errors.InvalidArgument, ClientDisconnect) as error:
            return _json(rpc.failure(None, rpc.PARSE_ERROR, str(error)))
        return _json(await rpc.answer(asked, self._seats))

    async def connection(self, socket: WebSocket) -> None:
        await socket.accept()
        id = socket.query_params.get("session_id") or str(uuid.uuid4())
        try:
            if id in self._seats:
                raise Refusal(Code.SESSION_ERROR, "That session_id has a connection already.")
            if len(self._seats) >= self._manifest.limits.sessions:
                raise full(self._manifest)
            await self._seat(id, socket)
        except Refusal as last:
            await _send(socket, _error(last))
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await socket.close()

    async def _seat(self, id: str, socket: WebSocket) -> None:
        """Reading goes on during a step, so a client that leaves has its work stopped at once."""
        seat = self._seats[id] = Seat(self._daemon, self._manifest)
        frames: asyncio.Queue[str] = asyncio.Queue(_MOST_UNANSWERED)
        tasks = [
            asyncio.create_task(_read(socket, frames)),
            asyncio.create_task(self._answer(socket, frames, seat)),
        ]
        try:
            for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
        finally:
            self._endings.add(ending := asyncio.create_task(self._end(id, tasks)))
            ending.add_done_callback(self._endings.discard)
            await asyncio.shield(ending)

    async def _end(self, id: str, tasks: list[asyncio.Task[None]]) -> None:
        try:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._seats[id].leave()
        finally:
            del self._seats[id]

    async def _answer(self, socket: WebSocket, frames: asyncio.Queue[str], seat: Seat) -> None:
        """Each frame once and in order, since they have no ids."""
        while True:
            try:
                if (reply := await self._reply(await frames.get(), seat)) is None:
                    return
            except Refusal as refusal:
                if refusal.code == Code.CAPACITY_REACHED:
                    raise
                reply = _error(refusal)
            await _send(socket, reply)

    async def _reply(self, text: str, seat: Seat) -> dict[str, Any] | None:
        try:
            frame = json_text.loads_object(text, "A frame")
        except errors.InvalidArgument as error:
            raise Refusal(Code.INVALID_JSON, str(error)) from None
        data = frame.get("data", {})
        match frame.get("type"):
            case "reset":
                return {"type": "observation", "data": await seat.reset(parsed(data, Reset))}
            case "step":
                return {"type": "observation", "data": await seat.step(parsed(data, Action))}
            case "state":
                return {"type": "state", "data": msgspec.to_builtins(seat.state)}
            case "mcp":
                return {"type": "mcp", "data": await rpc.answer(data, self._seats, seat)}
            case "close":
                return None
        raise Refusal(Code.UNKNOWN_TYPE, "A frame's type is reset, step, state, mcp or close.")


async def _read(socket: WebSocket, frames: asyncio.Queue[str]) -> None:
    while (message := await socket.receive())["type"] == "websocket.receive":
        if frames.full():
            why = f"More than {_MOST_UNANSWERED} frames await an answer. Send one at a time."
            raise Refusal(Code.SESSION_ERROR, why)
        text = message.get("text")
        frames.put_nowait(message["bytes"].decode(errors="replace") if text is None else text)


async def _send(socket: WebSocket, frame: dict[str, Any]) -> None:
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the reader sees it leave
        await socket.send_text(json.dumps(frame))


def _error(refusal: Refusal) -> dict[str, Any]:
    data = {"message": str(refusal), "code": refusal.code, **refusal.details}
    return {"type": "error", "data": data}


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")
