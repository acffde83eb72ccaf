"""A strict stand-in for OpenEnv's server: the stock frames, one place, and faults to order."""

import asyncio
import contextlib
import json

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

ACTION = {
    "title": "Move",
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "metadata": {"type": "object"},
        "move": {"type": "integer", "minimum": 0, "maximum": 3},
    },
    "required": ["move"],
}


def error(code, message, **more):
    return json.dumps({"type": "error", "data": {"code": code, "message": message, **more}})


def seen(observation, reward=None, done=False):
    data = {"observation": observation, "reward": reward, "done": done}
    return json.dumps({"type": "observation", "data": data})


class StandIn:
    """Three steps, each worth its move. A reset's `fault` says how the second one goes wrong."""

    def __init__(self):
        self.url = ""
        self.token = self.moved_to = None
        self.active = self.refused = 0
        self.resets, self.steps = [], []
        self.gate = asyncio.Event()

    @contextlib.asynccontextmanager
    async def serving(self):
        async with serve(self._session, "127.0.0.1", 0, process_request=self._page) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            try:
                yield self
            finally:
                self.gate.set()

    def _page(self, connection, request):
        pages = {
            "/health": {"status": "healthy"},
            "/metadata": {"name": "walk", "description": "Walk far."},
            "/schema": {"action": ACTION, "observation": {}, "state": {}},
        }
        if request.headers.get("Authorization") != (self.token and f"Bearer {self.token}"):
            return connection.respond(401, "")
        if request.path in pages:
            return connection.respond(200, json.dumps(pages[request.path]))
        if self.moved_to:
            response = connection.respond(302, "")
            response.headers["Location"] = self.moved_to
            return response
        return None if request.path == "/ws" else connection.respond(404, "")

    async def _session(self, socket):
        with contextlib.suppress(ConnectionClosed):
            if self.active:
                self.refused += 1
                await socket.send(
                    error("CAPACITY_REACHED", "full", active_sessions=1, max_sessions=1)
                )
                return
            self.active += 1
            try:
                await self._play(socket)
            finally:
                self.active -= 1

    async def _play(self, socket):
        count, fault = 0, None
        async for text in socket:
            frame = json.loads(text)
            data = frame.get("data")
            if frame == {"type": "close"}:
                return
            if frame == {"type": "state"}:
                reply = json.dumps({"type": "state", "data": {"step_count": count}})
            elif frame["type"] == "reset":
                self.resets.append(data)
                count, fault = 0, data.get("fault")
                reply = seen({"start": data["seed"]}, 100)
                if fault == "reset":
                    reply = error("EXECUTION_ERROR", "no such level")
            elif set(data) != {"move"} or data["move"] not in range(4):
                complaints = [{"loc": ["move"], "msg": "Input should be at most 3"}]
                reply = error("VALIDATION_ERROR", "Invalid message", errors=complaints)
            else:
                self.steps.append(data["move"])
                count += 1
                reply = seen({"count": count}, data["move"], count == 3)
                if count == 2 and fault:
                    reply = await self._spoil(socket, fault, reply)
            await socket.send(reply)

    async def _spoil(self, socket, fault, reply):
        if fault == "drop":
            socket.transport.abort()
        if fault in ("drop", "hang"):
            await socket.wait_closed()
        if fault == "slow":
            await self.gate.wait()
        spoiled = {
            "raise": error("EXECUTION_ERROR", "that way is shut"),
            "traceback": error("EXECUTION_ERROR", "  File 'env.py'\n" * 500 + "KeyError: 'door'"),
            "garbage": "<html>",
            "nan": seen({}, float("nan")),
        }
        return spoiled.get(fault, reply)
