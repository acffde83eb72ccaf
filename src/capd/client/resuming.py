"""The connections over which a client tries to carry one `Daemon.Stream`."""

import time

from capd.core.ledger import Ledger
from capd.protos import daemon_pb2

STREAM = "/capd.v1.Daemon/Stream"
MAX_DROPS = 20
_STEADY_SECONDS = 5.0


class Attempts:
    def __init__(self, call: daemon_pb2.Call, ledger: Ledger) -> None:
        self.answered = False
        self._call = call
        self._ledger = ledger
        self._began: float | None = None
        self._progress = self._drops = 0

    def first_frame(self) -> bytes:
        """Begins a connection."""
        if self._began is not None:
            self._ledger.restart()
        self._began = time.monotonic()
        first = daemon_pb2.StreamFrame(
            call=self._call, taken=self._ledger.taken, resume=self.answered
        )
        return first.SerializeToString()

    def may_retry(self) -> bool:
        """After a drop. False once many in a row have come quickly, with nothing carried."""
        progress = self._ledger.taken + self._ledger.delivered
        steady = time.monotonic() - (self._began or 0) > _STEADY_SECONDS
        self._drops = 0 if steady or progress > self._progress else self._drops + 1
        self._progress = progress
        return self._drops <= MAX_DROPS
