"""Camera frames in a message, written and read where they lie.

protobuf would copy a frame several times at each end. These functions speak its encoding
themselves, for the frames alone, so the messages are ordinary ones to any other client.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from capd.capabilities.robot import values
from capd.capabilities.robot.spaces import DEPTH_PREFIX, FRAME_PREFIX
from capd.core.encoded import field_header, fields
from capd.protos import common_pb2
from capd.protos import robot_pb2 as pb

Pieces: TypeAlias = list[bytes]

_MAPS = {
    FRAME_PREFIX: pb.RobotObservation.FRAMES_FIELD_NUMBER,
    DEPTH_PREFIX: pb.RobotObservation.DEPTHS_FIELD_NUMBER,
}
_PREFIXES = {number: prefix for prefix, number in _MAPS.items()}
_KEY, _VALUE = 1, 2  # of a map's entry
_DATA = common_pb2.Array.DATA_FIELD_NUMBER
_WORTHWHILE_BYTES = 1 << 16


def nested(number: int, pieces: Pieces) -> Pieces:
    """The field with that number, which holds the message that `pieces` make."""
    return [field_header(number, sum(map(len, pieces))), *pieces]


def write_frame(prefix: str, camera: str, frame: NDArray[Any]) -> Pieces:
    """A RobotObservation that holds this one frame. Joined messages merge."""
    header = common_pb2.Array(dtype=frame.dtype.str, shape=frame.shape).SerializeToString()
    array = [header, *nested(_DATA, [frame.tobytes()])]
    return nested(_MAPS[prefix], nested(_KEY, [camera.encode()]) + nested(_VALUE, array))


def read_observation(wire: pb.RobotObservation, frames: Mapping[str, Any]) -> dict[str, Any]:
    """`frames` are those that were taken out of it."""
    observation = values.read_record(wire.parts)
    if wire.frames or wire.depths:
        frames = dict(frames)
        for prefix, arrays in ((FRAME_PREFIX, wire.frames), (DEPTH_PREFIX, wire.depths)):
            frames.update({prefix + name: values.read_array(arrays[name]) for name in arrays})
    if frames:
        observation.update(sorted(frames.items()))
    return observation


@dataclass
class ParsedObservation:
    """Stands in for a message class: it parses one, and keeps its large frames apart."""

    kind: ClassVar[type[Message]] = pb.RobotObservation
    message: Any = None
    frames: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def FromString(cls, data: bytes | memoryview) -> Self:
        parsed = cls()
        if len(data) > _WORTHWHILE_BYTES:
            data = b"".join(parsed._without_frames(memoryview(data)))
        parsed.message = cls.kind.FromString(bytes(data))
        return parsed

    def _without_frames(self, data: memoryview) -> Iterator[bytes | memoryview]:
        for number, whole, entry in fields(data):
            if number not in _PREFIXES:
                yield whole
                continue
            parts = {at: value for at, _, value in fields(entry)}
            name = _PREFIXES[number] + str(parts.get(_KEY, b""), "utf-8")
            self.frames[name] = _read_frame(list(fields(parts[_VALUE])))


class ParsedStep(ParsedObservation):
    kind = pb.RobotStep

    def _without_frames(self, data: memoryview) -> Iterator[bytes | memoryview]:
        for number, whole, value in fields(data):
            if number == pb.RobotStep.OBSERVATION_FIELD_NUMBER:
                yield from nested(number, [b"".join(super()._without_frames(value))])
            else:
                yield whole


def _read_frame(parts: Sequence[tuple[int, memoryview, memoryview]]) -> NDArray[Any]:
    header = common_pb2.Array.FromString(b"".join(whole for at, whole, _ in parts if at != _DATA))
    data = next((value for at, _, value in parts if at == _DATA), b"")
    return np.frombuffer(data, header.dtype).reshape(tuple(header.shape)).copy()
