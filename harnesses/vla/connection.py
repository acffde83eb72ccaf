"""One episode's connection to a server that speaks openpi's protocol."""

import asyncio
import contextlib
import ipaddress
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

import websockets
from websockets.asyncio.client import ClientConnection, connect
from websockets.uri import parse_uri

from capd.core import errors
from capd.harnesses.vla import protocol

_GREETING_SECONDS = 10.0


class Refused(errors.Unavailable):
    """Nothing listens at the address, or it wants another key. No episode would fare better."""


@dataclass(frozen=True)
class Server:
    url: str
    key: str | None
    timeout: float

    def __post_init__(self) -> None:
        try:
            parse_uri(self.url)
        except (websockets.InvalidURI, ValueError):
            raise errors.InvalidArgument(
                "Write this agent as vla:ws://HOST:PORT, such as vla:ws://127.0.0.1:8000. "
                "`capd policy serve FILE.py:NAME` serves a policy of your own there."
            ) from None
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise errors.InvalidArgument("The policy's API key holds a character that no key has.")

    async def connect(self) -> "Connection":
        async with contextlib.AsyncExitStack() as unless_greeted:
            async with self.waiting("did not send its metadata", _GREETING_SECONDS):
                socket = await self._open()
                unless_greeted.callback(socket.transport.abort)
                metadata = self.decode(await socket.recv())
            unless_greeted.pop_all()
        return Connection(self, socket, metadata)

    @contextlib.asynccontextmanager
    async def waiting(self, lapse: str, at_most: float) -> AsyncIterator[None]:
        seconds = min(self.timeout, at_most)
        try:
            async with asyncio.timeout(seconds):
                yield
        except errors.Error:
            raise
        except TimeoutError:
            advice = " If it is only slow, raise --agent-arg timeout." * (seconds == self.timeout)
            raise self.fault(f"stalled: it {lapse} within {seconds:g} s.{advice}") from None
        except (websockets.WebSocketException, OSError, EOFError) as error:
            raise self.fault(f"disconnected ({error}). Its own log may say why.") from None

    def decode(self, message: str | bytes) -> Mapping[str, Any]:
        if isinstance(message, str):
            raise self.fault(f"failed: {_cause(message)}")
        try:
            fields = protocol.unpack(message)
        except ValueError as error:
            raise self.fault(f"sent a message that cannot be read: {error}.") from None
        if not isinstance(fields, Mapping):
            raise self.fault(f"must send a map, and sent {fields!r:.80}.")
        return fields

    def fault(self, what: str) -> errors.Unavailable:
        return errors.Unavailable(f"The policy server at {self.url} {what}")

    async def _open(self) -> ClientConnection:
        headers = {"Authorization": protocol.authorization(self.key)} if self.key else None
        try:
            return await connect(
                self.url,
                additional_headers=headers,
                proxy=None if _is_local(parse_uri(self.url).host) else True,
                compression=None,
                max_size=protocol.MAX_MESSAGE_BYTES,
                open_timeout=None,
                ping_interval=None,  # openpi's server answers no ping while it infers
                close_timeout=1,
            )
        except websockets.InvalidStatus as error:
            status = error.response.status_code
            if status not in (401, 403):
                raise self.fault(f"answered HTTP {status}, and opened no websocket.") from None
            raise Refused(
                f"The policy server at {self.url} wants its API key (HTTP {status}). "
                f"Set {protocol.KEY_VARIABLE}."
            ) from None
        except ConnectionResetError:
            raise
        except (OSError, UnicodeError) as error:
            raise Refused(
                f"No policy server can be reached at {self.url} ({error}). Start one, as with "
                "`capd policy serve`, and wait until it has loaded."
            ) from None


@dataclass(frozen=True)
class Connection:
    server: Server
    socket: ClientConnection
    metadata: Mapping[str, Any]

    @property
    def declared(self) -> Mapping[str, Any]:
        """What the server says of its policy, if it is one of ours."""
        ours = self.metadata.get(protocol.OURS)
        return ours if isinstance(ours, Mapping) else {}

    async def infer(self, observation: Mapping[str, Any]) -> Mapping[str, Any]:
        async with self.server.waiting("did not answer", self.server.timeout):
            await self.socket.send(protocol.pack(observation))
            reply = await self.socket.recv()
        if isinstance(reply, str):
            raise self.server.fault(
                f"failed: {_cause(reply)}. It was sent: {_outline(observation):.500}."
            )
        return self.server.decode(reply)

    async def aclose(self) -> None:
        try:
            await self.socket.close()
        finally:
            self.socket.transport.abort()


def _cause(traceback: str) -> str:
    """The error that it ends with, and the last place that it names."""
    *earlier, end = re.split(r'^  File (".*", line \d+).*\n(?:    .*\n)*', traceback, flags=re.M)
    place = f" ({earlier[-1]})" if earlier else ""
    return (end.strip()[:2000] or "it gave no cause") + place


def _outline(message: Mapping[str, Any]) -> str:
    """Its keys, and its arrays' types and shapes: what a policy most often expects otherwise."""

    def entry(key: str, value: Any) -> str:
        if isinstance(value, Mapping):
            return f"{key} {{{_outline(value)}}}"
        return f"{key} {value.dtype}{list(value.shape)}" if hasattr(value, "dtype") else key

    return ", ".join(entry(key, value) for key, value in message.items())


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
