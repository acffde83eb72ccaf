"""Renews leases from a thread, so that a caller that blocks its loop keeps its sessions."""

import contextlib
import threading
import time

import grpc

from capd.client.dialling import Dial
from capd.core.metadata import Envelope
from capd.protos import daemon_pb2

_RENEWALS_PER_LEASE = 4


class LeaseKeeper:
    def __init__(self, dial: Dial, token: str) -> None:
        self._dial = dial
        self._metadata = Envelope(token).to_metadata()
        self._held: dict[object, str] = {}
        self._interval = 15.0
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._closed = False

    def hold(self, holder: object, session_id: str, lease: float) -> None:
        with self._changed:
            self._held[holder] = session_id
            if lease / _RENEWALS_PER_LEASE < self._interval:
                self._interval = lease / _RENEWALS_PER_LEASE
                self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="capd-leases", daemon=True)
                self._thread.start()

    def release(self, holder: object) -> None:
        with self._changed:
            self._held.pop(holder, None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _due(self) -> list[str] | None:
        """Waits for the next renewal. None when there will be no more."""
        since = time.monotonic()
        with self._changed:
            while not self._closed and (left := since + self._interval - time.monotonic()) > 0:
                self._changed.wait(left)
            return None if self._closed else list(self._held.values())

    def _run(self) -> None:
        with self._dial.blocking_channel() as channel:
            renew = channel.unary_unary(
                "/capd.v1.Daemon/Renew",
                daemon_pb2.RenewRequest.SerializeToString,
                daemon_pb2.RenewResponse.FromString,
            )
            while (ids := self._due()) is not None:
                # A failure is tried again next time, and the caller's own calls report it.
                with contextlib.suppress(grpc.RpcError):
                    if ids:
                        request = daemon_pb2.RenewRequest(session_ids=ids)
                        timeout = max(self._interval, 1.0)
                        self._forget(renew(request, timeout, self._metadata))

    def _forget(self, response: daemon_pb2.RenewResponse) -> None:
        closed = set(response.closed)
        with self._changed:
            self._held = {holder: id for holder, id in self._held.items() if id not in closed}
