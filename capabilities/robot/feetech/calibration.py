"""LeRobot's calibration files, and the simulation's angles in a servo's ticks."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeAlias

from capd.capabilities.robot.feetech.registers import TICKS
from capd.capabilities.robot.so101.kinematics import GRIPPER, HIGH, JOINTS, LOW
from capd.core import errors, json_text

TICK = math.tau / (TICKS - 1)  # as LeRobot has it, so that the two agree
LEAST_TRAVEL = 32  # ticks

_MAX_BYTES = 1 << 16
_BOUNDS = {
    "id": (0, 253),
    "drive_mode": (0, 1),
    "homing_offset": (-2047, 2047),
    "range_min": (0, TICKS - 1),
    "range_max": (0, TICKS - 1),
}
_REMEDY = "Name this arm's file, or make one: capd robot calibrate PORT --calibration FILE"


@dataclass(frozen=True)
class Joint:
    """One entry of the file. The servo has the last three too, and applies the offset itself."""

    id: int
    drive_mode: int
    homing_offset: int
    range_min: int
    range_max: int


Calibration: TypeAlias = Mapping[str, Joint]


@dataclass(frozen=True)
class Scale:
    zero: float
    """The ticks at an angle of 0."""
    tick: float
    """The radians in a tick."""

    @classmethod
    def of(cls, name: str, joint: Joint) -> "Scale":
        if name != JOINTS[GRIPPER]:  # LeRobot's degrees, which take no notice of drive_mode
            return cls((joint.range_min + joint.range_max) / 2, TICK)
        closed, wide = joint.range_min, joint.range_max  # LeRobot's 0 and 100
        if joint.drive_mode:
            closed, wide = wide, closed
        tick = float(HIGH[GRIPPER] - LOW[GRIPPER]) / (wide - closed)
        return cls(closed - float(LOW[GRIPPER]) / tick, tick)

    def angle(self, ticks: float) -> float:
        return (ticks - self.zero) * self.tick

    def ticks(self, angle: float) -> float:
        return self.zero + angle / self.tick


def load(path: str | os.PathLike[str]) -> Calibration:
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise OSError(0, "it is not a file")
        with open(path, "rb") as file:
            text = file.read(_MAX_BYTES)
    except FileNotFoundError:
        raise errors.NotFound(
            f"The calibration file {path} does not exist. LeRobot keeps its own in "
            f"~/.cache/huggingface/lerobot/calibration/robots/so_follower/. {_REMEDY}"
        ) from None
    except OSError as error:
        raise errors.InvalidArgument(
            f"The calibration file {path} cannot be read: {error.strerror}. {_REMEDY}"
        ) from None
    try:
        return _parse(json.loads(text, object_pairs_hook=json_text.without_repeats))
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        problem = f"it is not JSON ({error})"
    except ValueError as error:
        problem = str(error)
    raise errors.InvalidArgument(f"The calibration file {path} is unusable: {problem}. {_REMEDY}")


def as_text(calibration: Calibration) -> str:
    return json.dumps({name: vars(joint) for name, joint in calibration.items()}, indent=4) + "\n"


def _parse(entries: object) -> Calibration:
    if not isinstance(entries, dict):
        raise ValueError("it must map each joint's name to its entry")
    if absent := [name for name in JOINTS if name not in entries]:
        raise ValueError(f"it lacks {', '.join(absent)}")
    for name in entries.keys() - set(JOINTS):
        raise ValueError(f"it has the joint {name!r:.40}, which an SO-101 has not")
    calibration = {name: _joint(name, entries[name]) for name in JOINTS}
    owners: dict[int, str] = {}
    for name, joint in calibration.items():
        if owners.setdefault(joint.id, name) != name:
            raise ValueError(f"{owners[joint.id]} and {name} both have the id {joint.id}")
    return calibration


def _joint(name: str, entry: object) -> Joint:
    numbers = []
    for key in (field.name for field in fields(Joint)):
        if not isinstance(entry, dict) or key not in entry:
            raise ValueError(f"{name} has no {key}")
        value, (least, most) = entry[key], _BOUNDS[key]
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            raise ValueError(
                f"the {key} of {name} is {value!r:.40}, not a whole number from {least} to {most}"
            )
        numbers.append(int(value))
    joint = Joint(*numbers)
    if joint.range_max - joint.range_min < LEAST_TRAVEL:
        raise ValueError(
            f"{name} has no travel, with a range from {joint.range_min} to {joint.range_max}"
        )
    return joint
