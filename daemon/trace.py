"""A session's record of calls: in memory while it is small, then on disk."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf.message import Message

from capd.core import errors, json_text
from capd.core.encoded import Encoded
from capd.core.limits import MIB
from capd.daemon.call import Call
from capd.protos import daemon_pb2

_CALL_BYTES = 4 * MIB
_BATCH_BYTES = MIB // 4
_EVENT_BYTES = 64
# Small calls wait to be packed together, which costs several times less.
_MAX_FRESH, _FRESH_BYTES = 16, 4096
_disk = ThreadPoolExecutor(1, "capd-trace")  # one thread, so its work happens in order


class Entry:
    """A call's record while the call runs."""

    __slots__ = ("began", "bytes", "cut", "ended", "requests", "responses", "traced")

    def __init__(self, traced: bool) -> None:
        self.traced = traced
        self.began = self.ended = time.monotonic()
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
        self._fresh: list[tuple[Call, Entry, errors.Error | None]] = []
        self._batch_bytes = 0
        self._total_bytes = 0
        self._left_out = 0
        self._spilled: list[int] = []  # the size of each batch in the file
        self._failure: OSError | None = None

    def record(self, call: Call, entry: Entry, error: errors.Error | None) -> None:
        entry.ended = time.monotonic()
        self._fresh.append((call, entry, error))
        if error or entry.bytes > _FRESH_BYTES or len(self._fresh) >= _MAX_FRESH:
            self._pack()

    def record_notice(self, subject: str, error: errors.Error, in_clean_room: bool) -> None:
        """Something that the daemon refused or stopped, apart from any call."""
        self._pack()
        if self._total_bytes > 2 * self._limit:
            self._left_out += 1
            return
        event = self._batch.events.add(
            time=time.monotonic() - self._opened,
            role="daemon",
            method=f"capd.v1.Notice.{subject.title()}",
            in_clean_room=in_clean_room,
        )
        event.error.kind, event.error.message = errors.kind_of(error), str(error)
        self._count(_EVENT_BYTES + len(event.error.message))

    def _pack(self) -> None:
        fresh, self._fresh = self._fresh, []
        for call, entry, error in fresh:
            self._pack_one(call, entry, error)

    def _pack_one(self, call: Call, entry: Entry, error: errors.Error | None) -> None:
        if self._total_bytes > 2 * self._limit:  # even bare entries must end somewhere
            self._left_out += 1
            return
        event = self._batch.events.add(
            time=entry.began - self._opened,
            duration=entry.ended - entry.began,
            role=call.role,
            capability=call.capability,
            method=call.route.name,
            cut=entry.cut,
            in_tool=call.in_tool,
            in_clean_room=call.session.parent is not None,
        )
        size = _EVENT_BYTES
        secrets = call.session.facilities.loaded.environment.secrets
        if self._total_bytes + entry.bytes <= self._limit:
            event.requests.extend(map(secrets.blot, entry.requests))
            event.responses.extend(map(secrets.blot, entry.responses))
            size += entry.bytes
        else:
            event.cut = True
        if error:
            event.error.kind = errors.kind_of(error)
            event.error.message = json_text.encodable(secrets.mask(str(error))[:4000])
            size += len(event.error.message)
        self._count(size)

    def _count(self, size: int) -> None:
        self._total_bytes += size
        self._batch_bytes += size
        if self._batch_bytes >= _BATCH_BYTES:
            data = self._batch.SerializeToString()
            self._spilled.append(len(data))
            _disk.submit(self._append, data)
            self._batch, self._batch_bytes = daemon_pb2.TraceBatch(), 0

    @property
    def batches(self) -> int:
        """How many there are. Only the last still grows."""
        self._pack()
        return len(self._spilled) + 1

    async def read(self, number: int) -> daemon_pb2.TraceBatch:
        self._pack()
        if number < len(self._spilled):
            place = sum(self._spilled[:number]), self._spilled[number]
            data, more = await asyncio.wrap_future(_disk.submit(self._read, *place)), True
        elif number == len(self._spilled):
            data, more = self._batch.SerializeToString(), self._left_out > 0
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
        self._fresh.clear()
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
