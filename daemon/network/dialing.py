"""Connecting to an allowed host, directly or through the daemon's own proxy."""

import asyncio
import base64
import functools
import os
import ssl
import urllib.parse
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import h11

from capd.core.errors import Unsupported
from capd.core.network import IPAddress
from capd.daemon.network.destinations import Destinations, Target, Unreachable
from capd.daemon.network.streams import Stream

_LOOKUP_SECONDS = 30.0
_LOOKUP_BEHIND_PROXY_SECONDS = 3.0  # such a host often has no resolver that answers
_CONNECT_SECONDS = 30.0
_NEXT_ADDRESS_SECONDS = 0.25


@dataclass(frozen=True)
class Upstream:
    """A proxy that the daemon's environment names."""

    host: str
    port: int
    tls: ssl.SSLContext | None
    headers: Sequence[tuple[bytes, bytes]] = field(repr=False)

    @classmethod
    def parse(cls, variable: str, url: str) -> Self:
        try:
            parts = urllib.parse.urlsplit(url if "://" in url else f"http://{url}")
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        except ValueError:
            port = None
        if port is None or parts.scheme not in ("http", "https") or not parts.hostname:
            raise Unsupported(  # without the value, which may hold a password
                f"The daemon's {variable} is not an http:// or https:// proxy, so sessions cannot "
                "reach the network through it. Correct it, or unset it."
            )
        headers = []
        if parts.username is not None:
            secret = urllib.parse.unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(secret)))
        tls = ssl.create_default_context() if parts.scheme == "https" else None
        return cls(parts.hostname, port, tls, headers)


@functools.cache
def upstreams() -> dict[str, Upstream]:
    """For "http" and for "https", where the daemon has one."""
    named = urllib.request.getproxies_environment()
    chosen = {use: use if use in named else "all" for use in ("http", "https")}
    return {
        use: Upstream.parse(f"{name}_proxy", named[name])
        for use, name in chosen.items()
        if name in named
    }


@dataclass(frozen=True)
class Way:
    """A connection that leads to a target."""

    stream: Stream
    upstream: Upstream | None
    target: Target
    """What to ask the upstream proxy for."""


async def dial(destinations: Destinations, target: Target, *, tunnel: bool) -> Way:
    upstream = upstreams().get("https" if tunnel else "http")
    if upstream and urllib.request.proxy_bypass(str(target)):
        upstream = None
    if upstream is None:
        addresses = await destinations.addresses(target, _LOOKUP_SECONDS)
    else:
        try:
            addresses = await destinations.addresses(target, _LOOKUP_BEHIND_PROXY_SECONDS)
        except Unreachable:  # the proxy may know it
            addresses = []
        if not destinations.allows_by_name(target):
            target = Target(addresses[0], target.port)
    at = " at the daemon's own proxy" if upstream else ""
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            if upstream is None:
                return Way(await _first_to_answer(addresses, target.port), None, target)
            opened = await asyncio.open_connection(upstream.host, upstream.port, ssl=upstream.tls)
            way = Way(Stream(opened, h11.CLIENT), upstream, target)
            if tunnel:
                await _ask_for_tunnel(way.stream, upstream, target)
            return way
    except TimeoutError:
        raise Unreachable(f"there was no answer{at} in {_CONNECT_SECONDS:g} s") from None
    except (OSError, h11.ProtocolError) as error:
        raise Unreachable(f"the connection failed{at} ({describe(error)})") from None


def describe(error: Exception) -> str:
    """Without the addresses that the event loop adds."""
    if isinstance(error, ssl.SSLError):
        return str(error.reason)
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return "the answer is not HTTP" if isinstance(error, h11.ProtocolError) else "it was cut"


async def _ask_for_tunnel(stream: Stream, upstream: Upstream, target: Target) -> None:
    headers = [(b"Host", str(target).encode()), *upstream.headers]
    try:
        request = h11.Request(method="CONNECT", target=str(target), headers=headers)
        await stream.send(request, h11.EndOfMessage())
        while isinstance(answer := await stream.receive(), h11.InformationalResponse):
            pass
        if not 200 <= answer.status_code < 300:
            raise Unreachable(f"the daemon's own proxy answered {answer.status_code}")
    except BaseException:
        stream.abort()
        raise


async def _first_to_answer(addresses: Sequence[IPAddress], port: int) -> Stream:
    """Each gets a head start on the next, so a broken IPv6 route costs a moment and no more."""

    async def connect(address: IPAddress) -> Stream:
        return Stream(await asyncio.open_connection(str(address), port), h11.CLIENT)

    waiting = list(addresses)
    attempts: set[asyncio.Task[Stream]] = set()
    try:
        while True:
            if waiting:
                attempts.add(asyncio.create_task(connect(waiting.pop(0))))
            done, _ = await asyncio.wait(
                attempts,
                timeout=_NEXT_ADDRESS_SECONDS if waiting else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for attempt in done:
                attempts.remove(attempt)
                if attempt.exception() is None or not (attempts or waiting):
                    return attempt.result()
    finally:
        for attempt in attempts:
            if not attempt.cancel() and attempt.exception() is None:
                attempt.result().abort()
