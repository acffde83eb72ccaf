"""The connection that calls travel on, and how soon one that has died in silence is replaced.

Quick pings find that out, but on a slow link they wait behind data and would end every connection
before a large message had crossed. So two silences in a row move the calls to patient pings.
"""

import math
import re
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from capd.client.dialling import Dial

Channel = TypeVar("Channel")

_QUICK = {
    "grpc.keepalive_time_ms": 750,
    "grpc.keepalive_timeout_ms": 1_500,
    "grpc.http2.ping_timeout_ms": 1_500,
}
_SAME_DROP_SECONDS = 1.0  # every call on a connection reports its end
_IN_A_ROW_SECONDS = 10.0
_PATIENT_SECONDS = 300.0
_SILENCE = re.compile(r"(ping|keepalive)[a-z ]* timeout|Connection timed out", re.IGNORECASE)
_UNKNOWN = "Internal error from Core"  # all that grpc.aio says when a drop fails a write


def patience_after_silence(patience: float) -> float:
    """What is left for a new connection, since part has gone on the old one."""
    return max(patience * 0.7, patience - 1)


class Line(Generic[Channel]):
    def __init__(self, dial: Dial, open_channel: Callable[[dict[str, int]], Channel]) -> None:
        self._open = open_channel
        self.opened = [open_channel(_QUICK if dial.remote else {})]
        """For its owner to close."""
        self._heard_at = self._silent_at = self._patient_until = -math.inf

    @property
    def channel(self) -> Channel:
        return self.opened[1 if time.monotonic() < self._patient_until else 0]

    def heard(self) -> None:
        self._heard_at = time.monotonic()

    def is_silence(self, cause: str) -> bool:
        """Whether a drop, in gRPC's words, came of pings that went unanswered."""
        if _UNKNOWN in cause:
            return time.monotonic() - self._heard_at > _SAME_DROP_SECONDS
        return bool(_SILENCE.search(cause))

    def fell_silent(self) -> None:
        now = time.monotonic()
        gap, self._silent_at = now - self._silent_at, now
        if _SAME_DROP_SECONDS < gap < _IN_A_ROW_SECONDS:
            if len(self.opened) == 1:
                self.opened.append(self._open({}))
            self._patient_until = now + _PATIENT_SECONDS
