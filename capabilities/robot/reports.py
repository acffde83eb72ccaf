"""What a backend gives, as the messages that a client gets."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from capd.capabilities.robot import values
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.spaces import FRAME_PREFIX, RobotSpec
from capd.core import errors
from capd.core.limits import MAX_MESSAGE_BYTES, MIB
from capd.protos import robot_pb2 as pb


def write_observation(wire: pb.RobotObservation, backend: Backend, cameras: Sequence[str]) -> None:
    parts = backend.observe()
    write_for_backend(wire.parts, {name: np.asarray(parts[name]) for name in parts}, "observe()")
    for camera in cameras:
        values.write_array(wire.frames[camera], backend.render(camera))


def write_outcome(wire: pb.RobotStep, outcome: Outcome, clamped: Mapping[str, Any]) -> None:
    wire.terminated, wire.truncated = bool(outcome.terminated), bool(outcome.truncated)
    info = dict(outcome.info)
    if clamped:
        info["clamped"] = clamped
    if outcome.success is not None:
        info["success"] = bool(outcome.success)
    if outcome.reason:
        info["reason"] = outcome.reason
    write_for_backend(wire.info, info, "step()")


def write_for_backend(wire: pb.RobotRecord, record: Mapping[str, Any], method: str) -> None:
    """Data that cannot be sent is the backend's fault, and must not read as the caller's."""
    try:
        values.write_record(wire, record)
    except errors.InvalidArgument as error:
        raise errors.Crashed(f"What the backend's {method} gave cannot be sent. {error}") from None


def require_room(spec: RobotSpec, cameras: Sequence[str], times: int) -> None:
    """Refuses frames that would not fit in the answer, while nothing has moved yet."""
    size = times * sum(math.prod(spec.observation[FRAME_PREFIX + name].shape) for name in cameras)
    if size > MAX_MESSAGE_BYTES - MIB:
        raise errors.LimitExceeded(
            f"These frames would take {size // MIB} MiB, and an answer may have "
            f"{MAX_MESSAGE_BYTES // MIB} MiB. Ask for fewer, or play shorter chunks. Nothing moved."
        )
