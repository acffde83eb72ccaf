"""Shared memory, through which a client on the worker's machine gets its frames.

A client that has seen large frames names a shelf. The worker makes one, and says where it is. If
the client finds it there, later frames are put on it, and only their shapes travel. A client uses
shelves for one call at a time. Any other client, and any other call, gets frames in the message.

The caller's arrays lie on the shelf itself, which is not used again until it has dropped them all.
A caller that keeps its frames gets copies.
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
from numpy.typing import NDArray

from capd.capabilities.robot import values
from capd.core import errors
from capd.protos import robot_pb2 as pb

_SWITCH = "CAPD_SHARED_FRAMES"
_MAX_SHELVES = 8
_MAX_LENT_EACH = 2  # a loop holds its last observation while it asks for the next
_MAX_LENT = 32  # each holds a descriptor
_WORTHWHILE_BYTES = 1 << 16

_lent: "weakref.WeakValueDictionary[int, NDArray[np.uint8]]" = weakref.WeakValueDictionary()
_inherited: list[NDArray[np.uint8]] = []  # a forked child may hold these for ever
os.register_at_fork(before=lambda: _inherited.extend(_lent.values()))


class _Memory:
    """A memfd, mapped as far as it is needed."""

    def __init__(self, fd: int) -> None:
        self.file = io.FileIO(fd, "r+")
        weakref.finalize(self, self.file.close)
        self._map: mmap.mmap | None = None

    def bytes(self, size: int) -> NDArray[np.uint8]:
        """A new array over its first bytes."""
        if self._map is None or size > len(self._map):
            fd = self.file.fileno()
            self.file.truncate(length := max(size, os.fstat(fd).st_size, 1))
            self._map = mmap.mmap(fd, length)
        return np.frombuffer(self._map, np.uint8, size)


class Shelf:
    """The worker's end, for one call."""

    def __init__(self, memory: _Memory, found: bool) -> None:
        self._memory = memory
        self.found = found
        self.receipt = pb.RobotShelved(pid=os.getpid(), fd=memory.file.fileno())
        self._end = 0

    def put(self, part: str, frame: NDArray[Any]) -> None:
        start = _aligned(self._end)
        self._end = start + frame.nbytes
        np.ndarray(frame.shape, frame.dtype, self._memory.bytes(self._end), start)[...] = frame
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
        self._memories[wish.id] = _Memory(os.memfd_create(_name(wish.id)))
        return Shelf(self._memories[wish.id], found=False)

    def close(self) -> None:
        for memory in self._memories.values():
            memory.file.close()


class _Slot:
    """A shelf, as its client knows it."""

    memory: _Memory

    def __init__(self) -> None:
        self.wish = pb.RobotShelf(id=int.from_bytes(os.urandom(8)) | 1)

    @property
    def lent(self) -> bool:
        return self.wish.id in _lent


class Collector:
    """The client's end."""

    def __init__(self) -> None:
        self._hopeless = os.environ.get(_SWITCH) == "0"
        self._worthwhile = False
        self._slots: list[_Slot] = []
        self._claimed: _Slot | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Collector, ()  # a copy must not share the shelves

    @property
    def has_shelf_to_claim(self) -> bool:
        return self._worthwhile and not (self._hopeless or self._claimed)

    def note(self, sent: Mapping[str, Any]) -> None:
        """The frames that came in a message."""
        if sent and not self._worthwhile:
            self._worthwhile = _are_large(sent)

    @contextlib.contextmanager
    def claim(self) -> Iterator[pb.RobotShelf]:
        """What a call should ask for."""
        if (slot := next((slot for slot in self._slots if not slot.lent), None)) is None:
            self._slots.append(slot := _Slot())
        self._claimed = slot
        try:
            yield slot.wish
        except BaseException as error:
            if not isinstance(error, errors.InvalidArgument | errors.WrongState):
                self._forget(slot)  # the worker may yet write to it
            raise
        finally:
            self._claimed = None

    def collect(self, receipt: pb.RobotShelved, sent: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """The frames on the claimed shelf. `sent` are those that came in the message."""
        slot = self._claimed
        assert slot is not None
        if not receipt.pid:
            if slot.wish.found and _are_large(sent):  # it went with a worker that crashed
                self._forget(slot)
            return {}
        if not slot.wish.found:
            self._find(slot, f"/proc/{receipt.pid}/fd/{receipt.fd}")
        return self._take(slot, receipt) if receipt.frames else {}

    def _take(self, slot: _Slot, receipt: pb.RobotShelved) -> dict[str, NDArray[Any]]:
        places, end = [], 0
        for entry in receipt.frames[:]:
            start, shape, dtype = _aligned(end), entry.shape[:], values.dtype_named(entry.dtype)
            end = start + math.prod(shape) * dtype.itemsize
            places.append((entry.part, shape, dtype, start))
        whole = slot.memory.bytes(end)
        lend = len(_lent) < _MAX_LENT and sum(other.lent for other in self._slots) < _MAX_LENT_EACH
        if lend:
            _lent[slot.wish.id] = whole  # every view of a frame keeps it alive
        frames = {}
        for part, shape, dtype, start in places:
            frame = np.ndarray(shape, dtype, whole, start)
            frames[part] = frame if lend else frame.copy()
        return frames

    def _find(self, slot: _Slot, path: str) -> None:
        with contextlib.suppress(OSError):
            if os.readlink(path) == f"/memfd:{_name(slot.wish.id)} (deleted)":  # so it is here
                slot.memory = _Memory(os.open(path, os.O_RDWR))
                slot.wish.found = True
                return
        self._hopeless = True

    def _forget(self, slot: _Slot) -> None:
        if slot in self._slots:
            self._slots.remove(slot)


def _are_large(frames: Mapping[str, Any]) -> bool:
    return bool(sum(frame.nbytes for frame in frames.values()) > _WORTHWHILE_BYTES)


def _aligned(offset: int) -> int:
    return offset + -offset % 64


def _name(shelf: int) -> str:
    return f"capd-frames-{shelf:x}"
