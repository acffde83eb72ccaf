"""The daemon's own DevTools client."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Self

from capd.capabilities.browser.pipe import Json, Line, Pipe
from capd.core.errors import PageError


class Refused(PageError):
    """Chromium answered a command with an error, or its target went away first."""


class DevTools:
    """The session on the browser itself, or on one of its targets."""

    def __init__(self, exchange: "_Exchange", session: str) -> None:
        self._exchange = exchange
        self._session = session

    @classmethod
    async def open(cls, pipe: Pipe) -> Self:
        exchange = _Exchange()
        exchange.line = await pipe.open_line(exchange.receive)
        exchange.line.closed.add_done_callback(lambda _: exchange.drop(*exchange.waiting))
        return cls(exchange, "")

    def child(self, session: str) -> "DevTools":
        return DevTools(self._exchange, session)

    def listen(self, listener: Callable[[str, Json], None]) -> None:
        """`listener` is given each event's name and parameters."""
        self._exchange.listeners[self._session] = listener

    async def call(self, method: str, /, **params: object) -> Json:
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        message = self._message(method, params)
        waiting = self._exchange.waiting.setdefault(self._session, {})
        waiting[message["id"]] = answer
        try:
            self._exchange.line.send(message)
            return await answer
        finally:
            del waiting[message["id"]]

    def tell(self, method: str, /, **params: object) -> None:
        """Sends a command whose answer does not matter."""
        self._exchange.line.send(self._message(method, params))

    def _message(self, method: str, params: Json) -> Json:
        number = next(self._exchange.ids)
        return {"id": number, "method": method, "params": params, "sessionId": self._session}


class _Exchange:
    line: Line

    def __init__(self) -> None:
        self.ids = itertools.count(1)
        self.waiting: dict[str, dict[int, asyncio.Future[Json]]] = {}
        self.listeners: dict[str, Callable[[str, Json], None]] = {}

    def receive(self, message: Json) -> None:
        session = message.get("sessionId", "")
        if "id" in message:
            answer = self.waiting.get(session, {}).get(message["id"])
            if answer and not answer.done():
                if "error" in message:
                    answer.set_exception(
                        Refused(f"Chromium refused: {message['error']['message']:.500}.")
                    )
                else:
                    answer.set_result(message["result"])
            return
        if listener := self.listeners.get(session):
            listener(message["method"], message.get("params", {}))
        if message["method"] == "Target.detachedFromTarget":
            self.drop(message["params"]["sessionId"])

    def drop(self, *sessions: str) -> None:
        for session in sessions:
            self.listeners.pop(session, None)
            for answer in self.waiting.pop(session, {}).values():
                if not answer.done():
                    answer.set_exception(Refused("The tab has closed."))
