"""How to reach a daemon: its address, TLS, and gRPC's settings. Every channel is made here."""

import os
from dataclasses import dataclass, field
from typing import Any, Self

import grpc
import grpc.aio

from capd.core import errors
from capd.core.address import Address
from capd.core.limits import require_positive
from capd.core.shortcut import private_grpc
from capd.core.tls import TLS, read_authorities, read_identity

PATIENCE = 3.0

_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.min_reconnect_backoff_ms": 5_000,  # despite its name, the deadline for connecting
    "grpc.max_reconnect_backoff_ms": 300,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
}


@dataclass(frozen=True)
class Dial:
    target: str
    remote: bool = False
    """A network may lie between, so streams resume and a stall is watched for."""
    patience: float = PATIENCE
    """How long the daemon may be out of reach before a call fails."""
    tls: TLS | None = None
    credentials: grpc.ChannelCredentials | None = field(default=None, repr=False)
    private: str = ""
    """The name of the daemon's own sockets, which its launcher and its workers use instead."""

    @classmethod
    def from_worker(cls, target: str) -> Self:
        return cls(target, private=target.removeprefix(private_grpc("")))

    @property
    def has_public_lanes(self) -> bool:
        return self.remote and self.tls is None and not self.target.startswith("unix:")

    @classmethod
    def to(cls, address: Address, tls: TLS | None, patience: float) -> Self:
        if not isinstance(tls, TLS | None):
            raise errors.InvalidArgument("tls= takes a capd.TLS, such as capd.TLS(ca='ca.pem').")
        if tls and (address.secure is False or address.path):
            raise errors.InvalidArgument(
                f"{address.url} has no TLS, but tls= was given. Write grpcs://HOST:PORT."
            )
        if not tls and not address.secure:
            return cls(address.target, True, patience)
        tls = tls or TLS._from_variables()
        identity = read_identity(tls.cert, tls.key) if tls.cert or tls.key else ()
        roots = read_authorities(tls.ca) if tls.ca else None
        credentials = grpc.ssl_channel_credentials(roots, *identity)
        return cls(address.target, True, patience, tls, credentials)

    def channel(self, settings: dict[str, int] | None = None) -> grpc.aio.Channel:
        return self._open(grpc.aio, settings or {})  # type: ignore[no-any-return]

    def blocking_channel(self, settings: dict[str, int] | None = None) -> grpc.Channel:
        return self._open(grpc, settings or {})  # type: ignore[no-any-return]

    def _open(self, flavour: Any, settings: dict[str, int]) -> Any:
        options: dict[str, int | str] = {**_OPTIONS}
        if self.remote:  # a `Line` is quicker still, where the link allows
            options["grpc.keepalive_time_ms"] = 2_000
        options |= settings
        if self.tls is None:
            target = private_grpc(self.private) if self.private else self.target
            return flavour.insecure_channel(target, tuple(options.items()))
        if self.tls.server_name:
            options["grpc.ssl_target_name_override"] = self.tls.server_name
        return flavour.secure_channel(self.target, self.credentials, tuple(options.items()))


def checked_patience(given: float | None) -> float:
    if given is None:
        text = os.environ.get("CAPD_PATIENCE") or PATIENCE
        try:
            given = float(text)
        except ValueError:
            raise errors.InvalidArgument(
                f"CAPD_PATIENCE is a number of seconds, not {text!r}."
            ) from None
    require_positive("patience (CAPD_PATIENCE)", given)
    return given
