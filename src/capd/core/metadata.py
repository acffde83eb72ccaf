"""The gRPC metadata that says who calls, and what. protos/common.proto describes the keys."""

from collections.abc import Iterable
from typing import NamedTuple, Self

ERROR_KEY = "capd-error"
EARLY_ERROR_KEY = "capd-error-bin"
_KEYS = ("capd-session", "capd-capability", "capd-request-id")


class Envelope(NamedTuple):
    token: str
    session: str = ""
    capability: str = ""
    request_id: str = ""

    def to_metadata(self) -> tuple[tuple[str, str], ...]:
        rest = ((key, value) for key, value in zip(_KEYS, self[1:], strict=True) if value)
        return (("authorization", f"Bearer {self.token}"), *rest)

    @classmethod
    def from_metadata(cls, metadata: Iterable[tuple[str, str | bytes]]) -> Self:
        values = {key: value for key, value in metadata if isinstance(value, str)}
        scheme, _, token = values.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        return cls(token, *(values.get(key, "") for key in _KEYS))
