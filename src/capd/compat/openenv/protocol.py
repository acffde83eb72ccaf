"""What both directions share: OpenEnv's error codes, and the token."""

import enum
import os

from capd.core.limits import MIB
from capd.core.tokens import checked_token

TOKEN_VARIABLE = "CAPD_OPENENV_TOKEN"
MAX_FRAME_BYTES = 16 * MIB


class Code(enum.StrEnum):
    INVALID_JSON = "INVALID_JSON"
    UNKNOWN_TYPE = "UNKNOWN_TYPE"
    VALIDATION_ERROR = "VALIDATION_ERROR"
    EXECUTION_ERROR = "EXECUTION_ERROR"
    CAPACITY_REACHED = "CAPACITY_REACHED"
    SESSION_ERROR = "SESSION_ERROR"


class Refusal(Exception):
    """An error frame. `details` are its fields beside the code and the message."""

    def __init__(self, code: str, message: str, details: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.details = details or {}


def openenv_token() -> str | None:
    """Never the daemon's token, which must not go to someone else's server."""
    token = os.environ.get(TOKEN_VARIABLE)
    return checked_token(token) if token else None
