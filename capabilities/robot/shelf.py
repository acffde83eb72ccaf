"""Shared memory, through which a client on the worker's machine gets its frames.

A client that has seen large frames names a shelf. The worker makes one, and says where it is. If
the client finds it there, later frames are put on it, and only their shapes travel. A client uses
its shelf for one call at a time. Any other client, and any other call, gets frames in the message.
"""

import contextlib
import io
import math
import mmap
import os
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from capd.core import errors
from capd.protos import robot_pb2 as pb

_SWITCH = "CAPD_SHARED_FRAMES"
_MAX_SHELVES = 8
_WORTHWHILE_BYTES = 1 << 16


class _Memory:
    """A memfd, mapped as far as it is needed."""

    def __init__(self, fd: int, mode: str) -> None:
        self.file = io.FileIO(fd, mode)
        weakref.finalize(self, self.file.close)
        self._bytes: NDArray[np.uint8] = np.empty(0, np.uint8)

    def array(self, start: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        end = start + math.prod(shape) * np.dtype(dtype).itemsize
        if end > len(self._bytes):
            if writable := self.file.writable():
                self.file.truncate(end)
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            self._bytes = np.frombuffer(mmap.mmap(self.file.fileno(), end, access=access), np.uint8)
        return self._bytes[start:end].view(dtype).reshape(shape)


class Shelf:
    """The worker's end, for one call."""

    def __init__(self, memory: _Memory, found: bool) -> None:
        self._memory = memory
        self.found = found
        self.receipt = pb.RobotShelved(pid=os.getpid(), fd=memory.file.fileno())
        self._end = 0

    def put(self, part: str, frame: NDArray[Any]) -> None:
        self._memory.array(self._end, frame.shape, frame.dtype)[...] = frame
        self._end += frame.nbytes
        self.receipt.frames.add(part=part, dtype=frame.dtype.str, shape=frame.shape)


class Shelves:
    """Those of one session."""

    def __init__(self) -> None:
        self._memories: dict[int, _Memory] = {}

    def for_call(self, wish: pb.RobotShelf) -> Shelf | None:
        if wish.id in self._memories:
            return Shelf(self._memories[wish.id], wish.found)
        # One that was found and is not here went with a worker that crashed.
        if not wish.id or wish.found or len(self._memories) == _MAX_SHELVES:
            return None
        self._memories[wish.id] = _Memory(os.memfd_create(_name(wish.id)), "r+")
        return Shelf(self._memories[wish.id], found=False)

    def close(self) -> None:
        for memory in self._memories.values():
            memory.file.close()


class Collector:
    """The client's end."""

    _memory: _Memory

    def __init__(self) -> None:
        self._hopeless = os.environ.get(_SWITCH) == "0"
        self._wish: pb.RobotShelf | None = None
        self._in_use = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Collector, ()  # a copy must not share the shelf

    @contextlib.contextmanager
    def claim(self) -> Iterator[pb.RobotShelf | None]:
        """What a call should ask for, if anything."""
        if self._wish is None or self._in_use:
            yield None
            return
        self._in_use = True
        try:
            yield self._wish
        except BaseException as error:
            if not isinstance(error, errors.InvalidArgument | errors.WrongState):
                self._wish = None  # the worker may yet write to it
            raise
        finally:
            self._in_use = False

    def collect(
        self, wish: pb.RobotShelf | None, receipt: pb.RobotShelved, sent: Mapping[str, Any]
    ) -> dict[str, NDArray[Any]]:
        """The frames on the shelf. `sent` are those that came in the message."""
        if wish is None or not receipt.pid:
            worthwhile = sum(frame.nbytes for frame in sent.values()) > _WORTHWHILE_BYTES
            lost = wish is not None and wish.found
            if worthwhile and (lost or self._wish is None) and not self._hopeless:
                self._wish = pb.RobotShelf(id=int.from_bytes(os.urandom(8)) | 1)
            return {}
        if not wish.found:
            self._find(wish, f"/proc/{receipt.pid}/fd/{receipt.fd}")
        frames, start = {}, 0
        for entry in receipt.frames:
            frames[entry.part] = self._memory.array(start, tuple(entry.shape), entry.dtype).copy()
            start += frames[entry.part].nbytes
        return frames

    def _find(self, wish: pb.RobotShelf, path: str) -> None:
        with contextlib.suppress(OSError):
            if os.readlink(path) == f"/memfd:{_name(wish.id)} (deleted)":  # so it is this machine's
                self._memory = _Memory(os.open(path, os.O_RDONLY), "r")
                wish.found = True
                return
        self._hopeless, self._wish = True, None


def _name(shelf: int) -> str:
    return f"capd-frames-{shelf:x}"
