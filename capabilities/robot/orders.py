"""The frames between the daemon and a robot's worker: one byte of kind, then a body."""

import enum
import struct

from capd.core import errors
from capd.protos import common_pb2

NUMBER = struct.Struct("!Q")


class Order(bytes, enum.Enum):
    """What the daemon asks. Those named after an RPC carry its request and get its response."""

    BEGIN = b"b"  # a session's seed, as a NUMBER: make its backend
    END = b"e"  # close the backend
    SPEC = b"?"
    RESET = b"r"
    OBSERVE = b"o"
    STEP = b"s"
    STATE = b"t"
    LOAD = b"l"  # a Play request: check and keep it, and answer the NUMBER of its actions
    PLAY = b"p"  # a NUMBER of actions to reach: answer Play's response, or nothing if unfinished


DONE = b"+"
REFUSED = b"-"  # an Error message


def refusal(error: errors.Error) -> bytes:
    message = common_pb2.Error(kind=errors.kind_of(error), message=str(error))
    return REFUSED + message.SerializeToString()


def body_of(reply: bytes) -> bytes:
    """Raises the error that a refusal carries."""
    if reply[:1] == REFUSED:
        error = common_pb2.Error.FromString(reply[1:])
        raise errors.from_kind(error.kind, error.message)
    return reply[1:]
