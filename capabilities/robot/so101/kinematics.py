"""Where joint angles put the SO-101's tip, and the reverse, in closed form.

Positions are in the base frame: metres, x forward, y to the left, z up from the table. The tip is
on the inner face of the fixed finger, near its end.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capd.capabilities.robot import values
from capd.capabilities.robot.spaces import Floats
from capd.core.errors import InvalidArgument

MJCF = Path(__file__).with_name("mjcf")
DOWN = math.pi / 2
PAN, LIFT, ELBOW, FLEX, ROLL, GRIPPER = range(6)

_TOLERANCE = 2e-4  # metres
_TABLE_CLEARANCE = 0.02  # of the elbow's and the wrist's axes
_PITCH_SEARCH = np.radians(np.arange(-180, 180, 0.5))


@dataclass(frozen=True)
class Pose:
    """Where the tip is, and how the gripper is turned."""

    tip: Floats
    pitch: float
    """How far the fingers point below the horizontal, in radians: pi/2 is straight down."""
    opening: Floats
    """The unit vector from the fixed finger towards the moving one."""


def _vector(element: ElementTree.Element, attribute: str) -> Floats:
    return np.array(element.attrib[attribute].split(), dtype=float)


def _rotation(quaternion: Floats) -> Floats:
    w, x, y, z = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.asarray(np.eye(3) + 2 * w * cross + 2 * cross @ cross)


_ARM = ElementTree.parse(MJCF / "arm.xml")
_HINGES = _ARM.findall(".//body/joint")
_LINKS = [
    (_vector(body, "pos"), _rotation(_vector(body, "quat")))
    for body in _ARM.findall(".//body[joint]")[:GRIPPER]
]
(_TIP,) = (_vector(site, "pos") for site in _ARM.findall(".//site[@name='tip']"))

JOINTS = tuple(hinge.attrib["name"] for hinge in _HINGES)
LOW, HIGH = np.array([_vector(hinge, "range") for hinge in _HINGES]).T
LOW.flags.writeable = HIGH.flags.writeable = False


def _chain(joints: Floats) -> tuple[list[Floats], Floats]:
    """Each arm joint's anchor, and the gripper's orientation."""
    anchors = [np.zeros(3)]
    turned: Floats = np.eye(3)
    for (offset, mount), angle in zip(_LINKS, joints, strict=False):
        anchors.append(anchors[-1] + turned @ offset)
        cos, sin = math.cos(angle), math.sin(angle)
        turned = turned @ mount @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return anchors[1:], turned


# The three middle joints are parallel, so the arm lies in a plane that the first one turns. Points
# of that plane are complex numbers, outward + i * up, and a joint multiplies by exp(-i * angle).
_ANCHORS, _UNROLLED = _chain(np.zeros(6))
_AXIS = _ANCHORS[PAN][0]
_SHOULDER, _ELBOW, _WRIST = (complex(x - _AXIS, z) for x, _, z in _ANCHORS[LIFT:ROLL])
_UPPER_ARM, _FOREARM = _ELBOW - _SHOULDER, _WRIST - _ELBOW
_UNROLLED_YAW = math.atan2(_UNROLLED[1, 0], _UNROLLED[2, 0])


def forward(joints: ArrayLike) -> Pose:
    """The pose for six joint angles."""
    angles = finite(joints, (6,), "Joint angles")
    anchors, turned = _chain(angles)
    return Pose(anchors[ROLL] + turned @ _TIP, float(angles[LIFT:ROLL].sum()), turned[:, 0])


def skeleton(joints: Floats) -> Floats:
    """The tip, and then the joints that could come down on the table, from the elbow on."""
    anchors, turned = _chain(joints)
    return np.array([anchors[ROLL] + turned @ _TIP, *anchors[ELBOW:]])


def inverse(
    tip: ArrayLike, near: ArrayLike, *, pitch: float | None = None, yaw: float | None = None
) -> Floats | None:
    """The six joint angles nearest to `near` that put the tip there, or None if there are none.

    `pitch` is as in `Pose`; by default it is whatever serves. `yaw` is the heading in which the
    jaw opens, from +x towards +y, and implies pointing straight down. Without it the wrist's roll
    stays as in `near`, as the gripper always does. The table is respected; other contacts are not.
    """
    point = np.clip(finite(tip, (3,), "A position"), -10, 10)  # out of reach, and safe to square
    start = np.clip(finite(near, (6,), "Joint angles"), LOW, HIGH)
    if pitch is not None:
        pitch = float(finite(pitch, (), "pitch"))
    roll = start[ROLL]
    if yaw is not None:
        if pitch is not None and abs(pitch - DOWN) > 0.02:
            raise InvalidArgument("yaw points the gripper straight down, so leave out pitch.")
        pitch, roll = DOWN, _roll_for(point, float(finite(yaw, (), "yaw")))
    options = solutions(point, _PITCH_SEARCH if pitch is None else pitch, roll, start[GRIPPER])
    distance = np.square(options - start).sum(axis=-1)
    if np.isnan(distance).all():
        return None
    return np.array(options.reshape(-1, 6)[np.nanargmin(distance)])


def solutions(tip: Floats, pitch: ArrayLike, roll: ArrayLike, gripper: float) -> Floats:
    """The four ways to each pose, along a new first axis. One that is impossible is all NaN."""
    pitch, roll = np.asarray(pitch), np.asarray(roll)
    ahead, left, up = tip[..., 0] - _AXIS, tip[..., 1], tip[..., 2]
    hand, sideways = _hand(roll)
    slack = np.hypot(ahead, left) - np.abs(sideways)
    radius = np.sqrt(np.maximum(ahead**2 + left**2 - sideways**2, 0))
    long, short = abs(_FOREARM), abs(_UPPER_ARM)
    ways = []
    for outward in (radius, -radius):  # facing the point, or leaning back over the base
        pan = np.arctan2(sideways, outward) - np.arctan2(left, ahead)
        wrist = outward + 1j * up - hand * np.exp(-1j * pitch)
        span = wrist - _SHOULDER
        bend = np.arccos(np.clip((abs(span) ** 2 - long**2 - short**2) / (2 * long * short), -1, 1))
        for side in (bend, -bend):
            elbow = side + np.angle(_FOREARM / _UPPER_ARM)
            folded = _UPPER_ARM + _FOREARM * np.exp(-1j * elbow)
            lift = np.angle(folded) - np.angle(span)
            angles = (pan, lift, elbow, pitch - lift - elbow, roll, gripper)
            joints = _wrap(np.stack(np.broadcast_arrays(*angles), axis=-1))
            within = np.clip(joints, LOW, HIGH)
            elbow_height = (_SHOULDER + _UPPER_ARM * np.exp(-1j * lift)).imag
            possible = (
                (abs(abs(folded) - abs(span)) < _TOLERANCE)
                & (abs(joints - within).max(axis=-1) < 1e-3)
                & (np.minimum(wrist.imag, elbow_height) > _TABLE_CLEARANCE)
                & (np.minimum(up, slack) > -_TOLERANCE)
            )
            ways.append(np.where(possible[..., np.newaxis], within, np.nan))
    return np.stack(ways)


def finite(value: object, shape: tuple[int, ...], what: str) -> Floats:
    array = values.numbers(value, what).astype(float)
    if array.shape != shape or not np.isfinite(array).all():
        wanted = f"{shape[0]} finite numbers" if shape else "a finite number"
        raise InvalidArgument(f"{what} must be {wanted}, not {value!r:.80}.")
    return array


def _hand(roll: NDArray[Any]) -> tuple[NDArray[np.complex128], Floats]:
    """The tip from the wrist, in the arm's plane and out of it. Rolling moves it a little."""
    rolled = complex(*_TIP[:2]) * np.exp(1j * roll)
    x, y, z = (
        anchor + row[0] * rolled.real + row[1] * rolled.imag + row[2] * _TIP[2]
        for anchor, row in zip(_ANCHORS[ROLL], _UNROLLED, strict=True)
    )
    return x - _AXIS + 1j * z - _WRIST, y


def _roll_for(tip: Floats, yaw: float) -> float:
    ahead, left = tip[0] - _AXIS, tip[1]
    roll = np.zeros(())
    for _ in range(4):  # the pan depends, slightly, on the roll
        aside = np.clip(_hand(roll)[1] / max(math.hypot(ahead, left), _TOLERANCE), -1, 1)
        pan = math.asin(aside) - math.atan2(left, ahead)
        roll = _wrap(np.array(yaw + pan - _UNROLLED_YAW))
    return float(roll)


def _wrap(angles: Floats) -> Floats:
    return (angles + math.pi) % math.tau - math.pi
