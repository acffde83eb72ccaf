"""Where a daemon listens."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from capd.core.errors import InvalidArgument

LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
"""As in a Host header. Any port, since `ssh -L` may offer a server on another."""

_TCP = re.compile(r"(?:(grpcs?|tcp|https?)://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})/?", re.ASCII)
_NO_PATH = re.compile(r"[\x00\ud800-\udfff]")  # gRPC takes a path as UTF-8, up to a null


@dataclass(frozen=True)
class Address:
    """A host and port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    path: str = ""
    secure: bool | None = None
    """Whether it speaks TLS. None if it was written without a scheme."""

    @classmethod
    def parse(cls, text: str) -> Self:
        text = str(text).strip()
        path = text.removeprefix("unix:").removeprefix("//")
        if text.startswith("unix:") and path and not _NO_PATH.search(path):
            return cls(path=str(Path(path).absolute()))
        if (match := _TCP.fullmatch(text)) and int(match[3]) < 1 << 16:
            return cls(match[2], int(match[3]), secure=match[1].endswith("s") if match[1] else None)
        raise InvalidArgument(
            f"{text!r} is not an address. Write HOST:PORT, grpc://HOST:PORT or unix:PATH, or "
            "grpcs://HOST:PORT for TLS."
        )

    @property
    def target(self) -> str:
        """As gRPC spells it."""
        return f"unix:{self.path}" if self.path else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return self.target if self.path else f"{'grpcs' if self.secure else 'grpc'}://{self.target}"
