"""Results by request id, so that a call that is sent again never acts again."""

import asyncio
from collections import deque
from typing import TypeAlias

from capd.core import errors
from capd.core.limits import MIB

Result: TypeAlias = bytes | memoryview | errors.Error
Outcome: TypeAlias = asyncio.Future[Result]

_MAX_ID_LENGTH = 128
_KEPT_RESULTS = 512
_KEPT_BYTES = 8 * MIB
_KEPT_IDS = 16_384


class Replies:
    def __init__(self, kept_ids: int = _KEPT_IDS) -> None:
        self._kept_ids = kept_ids
        self._outcomes: dict[str, tuple[int, Outcome]] = {}
        self._finished: deque[tuple[str, int]] = deque()
        self._bytes = 0
        self._spent: set[str] = set()
        self._spent_order: deque[str] = deque()

    def find(self, request_id: str, fingerprint: int) -> Outcome | None:
        if len(request_id) > _MAX_ID_LENGTH:
            raise errors.InvalidArgument(f"A request id has at most {_MAX_ID_LENGTH} characters.")
        if request_id in self._spent:
            raise errors.WrongState(
                f"Request {request_id!r} was cancelled, or ran so long ago that its result is "
                "gone. It was not run again."
            )
        if request_id not in self._outcomes:
            return None
        first, outcome = self._outcomes[request_id]
        if first != fingerprint:
            raise errors.InvalidArgument(
                f"The request id {request_id!r} was used for another call. Give each its own."
            )
        return outcome

    def remember(self, request_id: str, fingerprint: int, outcome: Outcome) -> None:
        self._outcomes[request_id] = fingerprint, outcome
        outcome.add_done_callback(lambda _: self._finish(request_id, outcome))

    def forbid(self, request_id: str) -> None:
        """A cancellation can overtake its call."""
        if request_id not in self._outcomes and len(request_id) <= _MAX_ID_LENGTH:
            self._spend(request_id)

    def _finish(self, request_id: str, outcome: Outcome) -> None:
        result = None if outcome.cancelled() else outcome.result()
        size = 0 if result is None or isinstance(result, errors.Error) else len(result)
        self._finished.append((request_id, size))
        self._bytes += size
        while len(self._finished) > (1 if self._bytes > _KEPT_BYTES else _KEPT_RESULTS):
            oldest, size = self._finished.popleft()
            self._bytes -= size
            del self._outcomes[oldest]
            self._spend(oldest)

    def _spend(self, request_id: str) -> None:
        self._spent.add(request_id)
        self._spent_order.append(request_id)
        if len(self._spent_order) > self._kept_ids:
            self._spent.discard(self._spent_order.popleft())
