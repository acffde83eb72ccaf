"""How a client's calls travel: over gRPC or, for the daemon's own tools, directly."""

from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass
from typing import Protocol

from google.protobuf.message import Message

from capd.core.capability import CALL_TIMEOUT, Response
from capd.core.encoded import Encoded
from capd.core.metadata import Envelope


class Transport(Protocol):
    async def call(
        self,
        path: str,
        envelope: Envelope,
        request: Message,
        response: type[Response],
        timeout: float | None,
    ) -> Response: ...

    def stream(
        self,
        path: str,
        envelope: Envelope,
        request: Message | AsyncIterable[Message | Encoded],
        response: type[Response],
    ) -> AsyncGenerator[Response, None]:
        """A call that streams one way or both."""


@dataclass(frozen=True)
class ServiceLink:
    """A `Link` to one gRPC service."""

    transport: Transport
    service: str
    envelope: Envelope

    async def call(
        self,
        method: str,
        request: Message,
        response: type[Response],
        *,
        timeout: float | None = CALL_TIMEOUT,
    ) -> Response:
        path = f"/{self.service}/{method}"
        return await self.transport.call(path, self.envelope, request, response, timeout)

    def download(
        self,
        method: str,
        request: Message | AsyncIterable[Message | Encoded],
        response: type[Response],
    ) -> AsyncGenerator[Response, None]:
        return self.transport.stream(f"/{self.service}/{method}", self.envelope, request, response)

    async def upload(
        self, method: str, requests: AsyncIterable[Message | Encoded], response: type[Response]
    ) -> Response:
        (result,) = [message async for message in self.download(method, requests, response)]
        return result
