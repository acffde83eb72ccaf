"""Whether a web URL names an OpenEnv server. A daemon's address may be written as one, too."""

import asyncio
import contextlib
import http.client

from capd.core import errors
from capd.core.address import Address
from capd.core.tokens import given_token

_SECONDS = 5.0


async def means_openenv(url: str, token: str | None) -> bool:
    if not url.startswith(("http://", "https://", "ws://", "wss://")):
        return False
    try:
        address = Address.parse(url)
    except errors.InvalidArgument:
        return True
    try:
        if await asyncio.to_thread(_is_healthy, address):
            return True
    except (http.client.HTTPException, ConnectionResetError):
        return False  # gRPC does not speak HTTP/1
    except (OSError, ValueError):
        pass
    # It is neither as yet. With no daemon's token at hand, OpenEnv's remedy is the likelier.
    return not (token or given_token())


def _is_healthy(address: Address) -> bool:
    kind = http.client.HTTPSConnection if address.secure else http.client.HTTPConnection
    with contextlib.closing(kind(address.target, timeout=_SECONDS)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
