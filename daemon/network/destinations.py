"""Where a request may go: a name is resolved once, and what it resolves to is checked."""

import asyncio
import concurrent.futures
import contextlib
import errno
import ipaddress
import socket
import struct
import threading
from dataclasses import dataclass

from capd.core.network import IPAddress, NetworkPolicy, forms_of, never_reachable, parse_host

_LOOKUPS_AT_ONCE = 8
_MOST_ADDRESSES = 8
_LISTED_CHARACTERS = 300
_RTM_NEWROUTE, _RTM_GETROUTE, _NLM_F_REQUEST, _RTA_DST = 24, 26, 1, 1
_DELIVERED_HERE = (2, 3, 4)  # RTN_LOCAL, RTN_BROADCAST, RTN_ANYCAST


class Denied(Exception):
    """The policy does not allow it. The text says why."""


class Unreachable(Exception):
    """It is allowed, and cannot be done. The text says why."""


@dataclass(frozen=True)
class Target:
    host: str | IPAddress
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if isinstance(self.host, ipaddress.IPv6Address) else self.host
        return f"{host}:{self.port}"


class Destinations:
    """One session's."""

    def __init__(self, policy: NetworkPolicy) -> None:
        self._policy = policy
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    def allows_by_name(self, target: Target) -> bool:
        return self._policy.allows(target.host, target.port)

    async def addresses(self, target: Target, seconds: float) -> list[IPAddress]:
        """Those that may be connected to: at least one."""
        host, port, named = target.host, target.port, self.allows_by_name(target)
        if not isinstance(host, str):
            found = [host]
        elif host.rpartition(".")[2] == "localhost":
            raise Denied("no session may reach the daemon's localhost")
        elif named:
            found = await self._resolve(host, seconds)
        else:
            found = []
            # Otherwise it is not even looked up, since a name can carry data out.
            if self._policy.lists_addresses(port):
                with contextlib.suppress(Unreachable):
                    found = await self._resolve(host, seconds)
        covered = [one for one in found if named or self._policy.allows(one, port)]
        if not covered:
            listed = str(self._policy)
            if len(listed) > _LISTED_CHARACTERS:
                listed = listed[:_LISTED_CHARACTERS].rpartition(" ")[0] + " ..."
            raise Denied(f"it allows only {listed}")
        kinds = {one: never_reachable(one) or _own_kind(one) for one in covered}
        if allowed := [one for one, kind in kinds.items() if kind is None]:
            return allowed
        raise Denied(f"no session may reach {kinds[covered[0]]}")

    async def _resolve(self, name: str, seconds: float) -> list[IPAddress]:
        try:
            async with asyncio.timeout(seconds):
                found = await self._look_up(name)
        except TimeoutError:
            raise Unreachable(f"its name was not resolved in {seconds:g} s") from None
        except OSError as error:
            raise Unreachable(f"its name cannot be resolved ({error.strerror})") from None
        parsed = [one for one in map(parse_host, found) if isinstance(one, IPAddress)]
        return list(dict.fromkeys(parsed))[:_MOST_ADDRESSES]

    async def _look_up(self, name: str) -> list[str]:
        """In a thread of its own: in a shared pool, a slow resolver would hold up other work."""
        loop = asyncio.get_running_loop()
        outcome = concurrent.futures.Future[list[str]]()
        outcome.set_running_or_notify_cancel()

        def look_up() -> None:
            try:
                found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
                outcome.set_result([str(entry[4][0]) for entry in found])
            except OSError as error:
                outcome.set_exception(error)
            finally:
                with contextlib.suppress(RuntimeError):  # the daemon has stopped
                    loop.call_soon_threadsafe(self._lookups.release)

        await self._lookups.acquire()
        try:
            threading.Thread(target=look_up, name="capd-lookup", daemon=True).start()
        except RuntimeError:
            self._lookups.release()
            raise Unreachable("the daemon has no thread left to resolve its name") from None
        return await asyncio.wrap_future(outcome)


def _own_kind(address: IPAddress) -> str | None:
    return "the daemon's own host" if any(map(_is_own, forms_of(address))) else None


def _is_own(address: IPAddress) -> bool:
    """Asks the kernel each time, since interfaces come and go. Nothing is sent."""
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    body = struct.pack("BB10x", family, address.max_prefixlen)
    body += struct.pack("HH", 4 + len(address.packed), _RTA_DST) + address.packed
    with (
        contextlib.suppress(OSError, struct.error),
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as kernel,
    ):
        kernel.send(struct.pack("IHH8x", 16 + len(body), _RTM_GETROUTE, _NLM_F_REQUEST) + body)
        reply, route = struct.unpack_from("4xH17xB", kernel.recv(4096))
        if reply == _RTM_NEWROUTE:
            return route in _DELIVERED_HERE
    try:  # there is no route, or no netlink
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError as error:
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True
