"""What `capd serve` or `capd.launch` asks of a daemon."""

import dataclasses
from collections.abc import Sequence

from capd.core.tokens import new_token


@dataclasses.dataclass(frozen=True)
class Settings:
    path: str
    token: str
    listen: str
    max_sessions: int | None = None
    lease: float | None = None
    unisolated: bool = False
    hide: Sequence[str] = ()
    private_name: str = dataclasses.field(default_factory=lambda: f"capd-{new_token()}")
    """Of the sockets by which its launcher and its workers come in, whatever the address is."""
    token_file: str | None = None
    """Where `token` came from."""
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_client_ca: str | None = None
    log_format: str = "text"
    log_level: str = "warning"
    metrics: str | None = None
    drain: float = 0.0
