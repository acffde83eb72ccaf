"""What a backend gives, as the messages that a client gets."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from capd.capabilities.robot import bulk, values
from capd.capabilities.robot.backend import Outcome
from capd.capabilities.robot.episode import Episode
from capd.capabilities.robot.shelf import Shelf
from capd.capabilities.robot.spaces import DEPTH_PREFIX, FRAME_PREFIX, Box, RobotSpec
from capd.core import errors
from capd.core.limits import MAX_MESSAGE_BYTES, MIB
from capd.protos import robot_pb2 as pb


def observe(
    wire: pb.RobotObservation, episode: Episode, cameras: Sequence[str], shelf: Shelf | None = None
) -> bulk.Pieces:
    """Writes all but the frames, and gives those."""
    backend, spaces = episode.backend, episode.spec.observation
    parts = {
        name: value if name in spaces and not isinstance(spaces[name], Box) else np.asarray(value)
        for name, value in backend.observe().items()
    }
    wire.parts.SetInParent()
    write_for_backend(wire.parts, parts, "observe()")
    frames: bulk.Pieces = []
    for camera in cameras:
        for prefix, render in ((FRAME_PREFIX, backend.render), (DEPTH_PREFIX, backend.depth)):
            if prefix + camera in spaces:
                frame = np.asarray(render(camera))
                if frame.dtype.kind not in values.NUMERIC_KINDS:
                    raise errors.Crashed(f"The backend's {prefix}{camera} is {frame!r:.80}.")
                if prefix == FRAME_PREFIX:
                    episode.last_frames[camera] = frame
                if shelf and shelf.found:
                    shelf.put(prefix + camera, frame)
                else:
                    frames += bulk.write_frame(prefix, camera, frame)
    if shelf and cameras:
        frames.append(pb.RobotObservation(shelved=shelf.receipt).SerializeToString())
    return frames


def write_outcome(wire: pb.RobotStep, outcome: Outcome, clamped: Mapping[str, Any]) -> None:
    wire.terminated, wire.truncated = bool(outcome.terminated), bool(outcome.truncated)
    if notes := outcome._notes(clamped):
        write_for_backend(wire.info, notes, "step()")


def write_for_backend(wire: pb.RobotRecord, record: Mapping[str, Any], method: str) -> None:
    """Data that cannot be sent is the backend's fault, and must not read as the caller's."""
    try:
        values.write_record(wire, record)
    except errors.InvalidArgument as error:
        raise errors.Crashed(f"What the backend's {method} gave cannot be sent. {error}") from None


def require_room(spec: RobotSpec, cameras: Sequence[str], frames: int, states: int) -> None:
    """Refuses a chunk whose answer would not fit in a message, while nothing has moved yet."""
    size = 0
    for name, space in spec.observation.items():
        prefix, dot, camera = name.partition(".")
        rendered = prefix + dot in (FRAME_PREFIX, DEPTH_PREFIX)
        if isinstance(space, Box):
            times = frames * (camera in cameras) if rendered else states
            size += times * math.prod(space.shape) * space.dtype.itemsize
    if size > MAX_MESSAGE_BYTES - MIB:
        raise errors.LimitExceeded(
            f"These frames and states would take {size // MIB} MiB, and an answer may have "
            f"{MAX_MESSAGE_BYTES // MIB} MiB. Ask for fewer, or play shorter chunks. Nothing moved."
        )
