"""Keeps the secrets among an agent's arguments out of everything that a run stores."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

_MASK = "<secret>"
_SECRET_NAME = re.compile(
    r"((^|[_.-])(key|token|auth)|(api|access|auth)(key|token)|secret|password|passwd|"
    r"credentials?|authorization|cookie)$",
    re.IGNORECASE,
)
_IN_URL = re.compile(r"(://[^/@\s:]*:)([^/\s]+)(?=@)|([?&][\w-]*(?:key|token|sig)=)([^&\s]+)", re.I)
_SHORTEST = 8  # a shorter one, such as "none", would match innocent text


class Secrets:
    def __init__(self) -> None:
        self._found: set[str] = set()

    def mask(self, value: Any, secret: bool = False) -> Any:
        """`value` as JSON can hold it and without its secrets, which are remembered."""
        if isinstance(value, Mapping):
            return {
                str(name): self.mask(item, secret or bool(_SECRET_NAME.search(str(name))))
                for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.mask(item, secret) for item in value]
        if secret and isinstance(value, str | int) and not isinstance(value, bool):
            return self._hide(str(value))
        if isinstance(value, str | PurePath):
            return _IN_URL.sub(lambda m: (m[1] or m[3]) + self._hide(m[2] or m[4]), str(value))
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        # Another object's repr may hold a secret, or an address that differs on resuming.
        return value if isinstance(value, int | None) else f"<{type(value).__qualname__}>"

    def scrub(self, text: str) -> str:
        for secret in self._found:
            text = text.replace(secret, _MASK)
        return text

    def scrub_bytes(self, data: bytes) -> bytes:
        for secret in self._found:
            data = data.replace(secret.encode(errors="replace"), _MASK.encode())
        return data

    def _hide(self, secret: str) -> str:
        if len(secret) >= _SHORTEST:
            self._found |= {secret, json.dumps(secret)[1:-1]}
        return _MASK
