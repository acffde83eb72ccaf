"""Which hosts a session may reach."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from capd.core.errors import InvalidArgument

IPAddress: TypeAlias = ipaddress.IPv4Address | ipaddress.IPv6Address
IPNetwork: TypeAlias = ipaddress.IPv4Network | ipaddress.IPv6Network
NetworkLike: TypeAlias = "Literal['closed', 'open'] | Iterable[str] | NetworkPolicy"

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?!(?:\d+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")
_WITH_PORT = re.compile(r"(?:\[(?P<bracketed>.*)\]|(?P<plain>[^:]*))(?::(?P<port>[0-9]{1,5}))?")
_FORMS = '"example.org", "*.example.org", "example.org:443", "10.0.0.0/8" or "[fd00::1]:80"'
_THIS_HOST = ("0.0.0.0/8", "127.0.0.0/8", "::/96")
_LINK_LOCAL = ("169.254.0.0/16", "fe80::/10")
_GROUPS = ("224.0.0.0/4", "255.255.255.255/32", "ff00::/8")
_CLOUD_METADATA = ("100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32", "fd20:ce::254/128")
_NEVER = {
    ipaddress.ip_network(network): kind
    for kind, networks in {
        "a loopback or unspecified address": _THIS_HOST,
        "a link-local address": _LINK_LOCAL,
        "a multicast or broadcast address": _GROUPS,
        "a cloud's metadata address": _CLOUD_METADATA,
    }.items()
    for network in networks
}
_TRANSLATED = tuple(
    map(ipaddress.IPv6Network, ("64:ff9b::/96", "64:ff9b:1::/48", "::ffff:0:0:0/96"))
)


@dataclass(frozen=True)
class _Rule:
    host: str | IPNetwork
    port: int | None

    def __str__(self) -> str:
        host = self.host
        text = str(host if isinstance(host, str) or host.num_addresses > 1 else host[0])
        if self.port is None:
            return text
        return f"[{text}]:{self.port}" if ":" in text else f"{text}:{self.port}"


@dataclass(frozen=True)
class NetworkPolicy:
    """A closed network, an open one, or a list of allowed hosts. Make one with `of`."""

    mode: Literal["closed", "open", "listed"] = "closed"
    _rules: tuple[_Rule, ...] = ()

    @classmethod
    def of(cls, value: NetworkLike) -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, str):
            if value == "closed":
                return cls("closed")
            if value == "open":
                return cls("open")
        elif isinstance(value, list | tuple | set | frozenset):
            rules = tuple(sorted(set(map(_rule, value)), key=str))
            return cls("listed" if rules else "closed", rules)
        raise InvalidArgument(
            f'A network is "closed", "open" or a list of hosts, such as ["example.org"], '
            f"not {value!r:.80}."
        )

    @property
    def closed(self) -> bool:
        return self.mode == "closed"

    @property
    def hosts(self) -> tuple[str, ...]:
        """The list, in one spelling and one order."""
        return tuple(map(str, self._rules))

    @property
    def value(self) -> str | list[str]:
        """What `of` takes, as a JSON value."""
        return list(self.hosts) if self._rules else self.mode

    def __str__(self) -> str:
        return ", ".join(self.hosts) or self.mode

    def allows(self, host: str | IPAddress, port: int) -> bool:
        """Whether a rule covers what `parse_host` gave. See also `never_reachable`."""
        return self.mode == "open" or any(
            rule.port in (None, port) and _covers(rule.host, host) for rule in self._rules
        )

    def lists_addresses(self, port: int) -> bool:
        """Whether a name that no rule covers may yet lead to an address that one does."""
        return any(not isinstance(r.host, str) and r.port in (None, port) for r in self._rules)


def parse_host(text: str) -> str | IPAddress | None:
    """An address or a name, in the one spelling that rules are compared with."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        try:
            name = text.removesuffix(".").encode("idna").decode().lower()
        except UnicodeError:
            return None
        # A name may not end in a number, or "0x7f.1" would be one.
        return name if len(name) <= 253 and _NAME.fullmatch(name) else None
    if isinstance(address, ipaddress.IPv6Address):
        return address.ipv4_mapped or ipaddress.IPv6Address(int(address))  # without its zone
    return address


def forms_of(address: IPAddress) -> list[IPAddress]:
    """An address, and the IPv4 one that a gateway would turn it into."""
    if isinstance(address, ipaddress.IPv4Address):
        return [address]
    inner = address.ipv4_mapped or address.sixtofour or (address.teredo or (None, None))[1]
    if any(address in prefix for prefix in _TRANSLATED):
        inner = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return [address] if inner is None else [address, inner]


def never_reachable(address: IPAddress) -> str | None:
    """What kind of address it is, if it is one that no policy allows."""
    forms = forms_of(address)
    return next((kind for net, kind in _NEVER.items() if any(one in net for one in forms)), None)


def _covers(rule: str | IPNetwork, host: str | IPAddress) -> bool:
    if isinstance(rule, str):
        return host == rule or (
            rule[0] == "*" and isinstance(host, str) and host.endswith(rule[1:])
        )
    return not isinstance(host, str) and host in rule


def _rule(entry: object) -> _Rule:
    def refuse(why: str) -> InvalidArgument:
        return InvalidArgument(f"The network's list cannot hold {entry!r:.80}: {why}.")

    if not isinstance(entry, str):
        raise refuse(f"write hosts as text, such as {_FORMS}")
    text, port = entry.strip(), None
    if text in ("*", "open", "closed"):
        raise refuse('pass network="open" or network="closed", with no list')
    if match := _WITH_PORT.fullmatch(text):
        text = match["bracketed"] or match["plain"] or ""
        port = None if match["port"] is None else int(match["port"])
    if port is not None and not 0 < port < 65536:
        raise refuse("a port is a number from 1 to 65535")
    host = parse_host(text.removeprefix("*."))
    if host == "localhost":
        raise refuse("a session has its own localhost, and never reaches the daemon's")
    if isinstance(host, str):
        return _Rule(f"*.{host}" if text.startswith("*.") else host, port)
    try:
        network = ipaddress.ip_network(text if host is None or text[0] == "*" else host)
    except ValueError as error:
        if "host bits" in str(error):
            raise refuse(f"write {ipaddress.ip_network(text, strict=False)}") from None
        raise refuse(f"write a host with no scheme or path, such as {_FORMS}") from None
    for never, kind in _NEVER.items():
        if network[0] in never and network[-1] in never:
            raise refuse(f"no session may reach {kind}")
    return _Rule(network, port)
