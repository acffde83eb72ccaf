"""A session's record of calls: in memory while it is small, then on disk."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from capd.core import errors, json_text
from capd.core.encoded import Encoded
from capd.core.limits import MIB
from capd.daemon.call import Call
from capd.protos import daemon_pb2

_CALL_BYTES = 4 * MIB
_BATCH_BYTES = MIB // 4
_EVENT_BYTES = 64
_MAX_FRESH = 16  # events cost several times less when they are packed together
_disk = ThreadPoolExecutor(1, "capd-trace")  # one thread, so its work happens in order


class Entry:
    """A call's record while the call runs."""

    __slots__ = ("began", "bytes", "cut", "requests", "responses", "traced")

    def __init__(self, traced: bool) -> None:
        self.traced = traced
        self.began = time.monotonic()
        self.requests: list[bytes] = []
        self.responses: list[bytes] = []
        self.bytes = 0
        self.cut = False

    def add(self, side: list[bytes], message: Message | Encoded) -> None:
        if not self.traced or (self.cut and side):  # a cut upload still gets its response
            return
        data = message.SerializeToString()
        if self.bytes + len(data) > _CALL_BYTES:
            self.cut = True
        else:
            self.bytes += len(data) + 8
            side.append(data)


class Trace:
    def __init__(self, file: Path, limit: int) -> None:
        self._file = file
        self._limit = limit
        self._opened = time.monotonic()
        self._batch = daemon_pb2.TraceBatch()
        self._fresh: list[dict[str, Any]] = []  # events that are yet to be put in the batch
        self._batch_bytes = 0
        self._total_bytes = 0
        self._left_out = 0
        self._spilled: list[int] = []  # the size of each batch in the file
        self._failure: OSError | None = None

    def record(self, call: Call, entry: Entry, error: errors.Error | None) -> None:
        if self._total_bytes > 2 * self._limit:  # even bare entries must end somewhere
            self._left_out += 1
            return
        event: dict[str, Any] = {
            "time": entry.began - self._opened,
            "duration": time.monotonic() - entry.began,
            "role": call.role,
            "capability": call.capability,
            "method": call.route.name,
            "cut": entry.cut,
            "in_tool": call.in_tool,
            "in_clean_room": call.session.parent is not None,
        }
        size = _EVENT_BYTES
        secrets = call.session.facilities.loaded.environment.secrets
        if self._total_bytes + entry.bytes <= self._limit:
            event["requests"] = list(map(secrets.blot, entry.requests))
            event["responses"] = list(map(secrets.blot, entry.responses))
            size += entry.bytes
        else:
            event["cut"] = True
        if error:
            message = json_text.encodable(secrets.mask(str(error))[:4000])
            event["error"] = {"kind": errors.kind_of(error), "message": message}
            size += len(message)
        self._add(event, size)

    def record_notice(self, subject: str, error: errors.Error, in_clean_room: bool) -> None:
        """Something that the daemon refused or stopped, apart from any call."""
        if self._total_bytes > 2 * self._limit:
            self._left_out += 1
            return
        event = {
            "time": time.monotonic() - self._opened,
            "role": "daemon",
            "method": f"capd.v1.Notice.{subject.title()}",
            "in_clean_room": in_clean_room,
            "error": {"kind": errors.kind_of(error), "message": str(error)},
        }
        self._add(event, _EVENT_BYTES + len(str(error)))

    def _add(self, event: dict[str, Any], size: int) -> None:
        self._fresh.append(event)
        self._total_bytes += size
        self._batch_bytes += size
        if self._batch_bytes >= _BATCH_BYTES:
            data = self._packed().SerializeToString()
            self._spilled.append(len(data))
            _disk.submit(self._append, data)
            self._batch, self._batch_bytes = daemon_pb2.TraceBatch(), 0
        elif len(self._fresh) >= _MAX_FRESH:
            self._packed()

    def _packed(self) -> daemon_pb2.TraceBatch:
        fresh, self._fresh = self._fresh, []
        for event in fresh:
            self._batch.events.add(**event)
        return self._batch

    @property
    def batches(self) -> int:
        """How many there are. Only the last still grows."""
        return len(self._spilled) + 1

    async def read(self, number: int) -> daemon_pb2.TraceBatch:
        if number < len(self._spilled):
            place = sum(self._spilled[:number]), self._spilled[number]
            data, more = await asyncio.wrap_future(_disk.submit(self._read, *place)), True
        elif number == len(self._spilled):
            data, more = self._packed().SerializeToString(), self._left_out > 0
        elif self._left_out:
            raise errors.LimitExceeded(
                f"The trace ends here, without the last {self._left_out} calls. "
                "To keep them, raise capd.Limits(trace_bytes=)."
            )
        else:
            raise errors.InvalidArgument(f"The trace ends with batch {len(self._spilled)}.")
        batch = daemon_pb2.TraceBatch.FromString(data)
        batch.more = more
        return batch

    async def remove(self) -> None:
        if self._spilled:
            await asyncio.wrap_future(_disk.submit(self._file.unlink, missing_ok=True))

    def _append(self, data: bytes) -> None:
        try:
            with self._file.open("ab") as file:
                file.write(data)
        except OSError as error:
            self._failure = error

    def _read(self, offset: int, size: int) -> bytes:
        if self._failure:
            raise errors.LimitExceeded(
                f"The daemon could not store this session's trace: {self._failure}. "
                "Free some space in its temporary folder."
            )
        with self._file.open("rb") as file:
            file.seek(offset)
            return file.read(size)
