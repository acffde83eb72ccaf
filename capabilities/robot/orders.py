"""The frames between the daemon and a robot's worker: one byte of kind, then a body.

No order keeps the worker for long, so that the next one, be it a look or a stop, is never far
behind. An order about a motion begins with the motion's NUMBER. It is answered by the motion's
RobotStep once there is one, and until then by WAIT.
"""

import enum
import struct
from typing import TypeAlias

from capd.core import errors
from capd.core.encoded import Encoded
from capd.core.wire_errors import from_wire, to_wire
from capd.protos import common_pb2

NUMBER = struct.Struct("!Q")


class Order(bytes, enum.Enum):
    """What the daemon asks. Those named after an RPC carry its request and get its response."""

    BEGIN = b"b"  # a session's seed, as a NUMBER: make its backend
    END = b"e"  # close the backend
    SPEC = b"?"
    RESET = b"r"
    OBSERVE = b"o"
    STATE = b"t"
    GLANCE = b"G"  # for a watcher: the cameras, as a GlanceResponse
    SAVE = b"v"  # answer the whole state, pickled
    RESUME = b"u"  # what SAVE answered: take it up
    STEP = b"s"  # a motion and a Step request: queue it
    LOAD = b"l"  # a motion and a Play request: check it, and answer the NUMBER of its actions
    PLAY = b"p"  # a loaded motion and the NUMBER of its actions that are allowed: queue it
    POLL = b"w"  # a queued motion: go on with it
    DROP = b"d"  # a motion that its caller gave up: forget it. The answer is empty
    HALT = b"h"  # a reason, in UTF-8: cut every motion short, and stop the clock


DONE = b"+"
RESPONSE = b"="  # a NUMBER of bytes that the trace keeps instead, those bytes, and the message
WAIT = b"."  # a NUMBER of microseconds until it is worth polling
REFUSED = b"-"  # an Error message

Reply: TypeAlias = bytes | Encoded | float


def response(message: list[bytes], traced: bytes = b"") -> list[bytes]:
    return [RESPONSE + NUMBER.pack(len(traced)), traced, *message]


def refusal(error: errors.Error) -> list[bytes]:
    return [REFUSED, to_wire(error).SerializeToString()]


def wait(seconds: float) -> list[bytes]:
    return [WAIT, NUMBER.pack(max(0, round(seconds * 1e6)))]


def body_of(reply: bytes) -> Reply:
    """What was asked for, or the seconds to wait. Raises the error that a refusal carries."""
    kind = reply[:1]
    if kind == REFUSED:
        raise from_wire(common_pb2.Error.FromString(reply[1:]))
    if kind == DONE:
        return reply[1:]
    (number,) = NUMBER.unpack_from(reply, 1)
    if kind == WAIT:
        return float(number / 1e6)
    rest = memoryview(reply)[1 + NUMBER.size :]
    return Encoded(rest[number:], rest[:number] or None)
