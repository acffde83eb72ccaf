"""A policy's units and gripper convention, as a scale and an offset for each value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from capd.capabilities.robot.spaces import Box
from capd.harnesses.vla.mapping import PolicyMapping

ANGLES = {"rad": 1.0, "deg": math.pi / 180}
LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}


class Mismatch(Exception):
    """What the policy declares, and what the robot has instead."""


@dataclass(frozen=True)
class Element:
    """One number of an action, or of a part of an observation."""

    part: str
    index: int
    name: str
    unit: str


def elements(part: str, space: Box) -> list[Element]:
    blanks = [""] * math.prod(space.shape)
    labels = zip(space.names or blanks, space.units or blanks, strict=True)
    return [Element(part, index, name, unit) for index, (name, unit) in enumerate(labels)]


def listed(chosen: Sequence[Element]) -> str:
    names = [each.name or f"{each.part}[{each.index}]" for each in chosen]
    return ", ".join(names if len(names) <= 20 else [*names[:3], "...", names[-1]])


class Units:
    def __init__(self, mapping: PolicyMapping, action: Box, seen: Sequence[Element]) -> None:
        moved = elements("action", action)
        self._factors: dict[str, float] = {}
        for wanted, sizes in (mapping.angles, ANGLES), (mapping.lengths, LENGTHS):
            if wanted:
                units = {each.unit for each in (*moved, *seen)} - {""}
                if not units & sizes.keys():
                    raise Mismatch(
                        f"the policy works in {wanted}, but the robot's spec has nothing in "
                        f"{' or '.join(sizes)} to convert. Its units: "
                        f"{', '.join(sorted(units)) or 'none are stated'}"
                    )
                self._factors |= {unit: size / sizes[wanted] for unit, size in sizes.items()}
        self._grippers = _grippers(mapping, action, [*moved, *seen])

    def to_policy(self, element: Element) -> tuple[float, float]:
        """The policy's value is the robot's times the first, plus the second."""
        for label in _labels(element):
            if label in self._grippers:
                return self._grippers[label]
        return self._factors.get(element.unit, 1.0), 0.0


def _labels(element: Element) -> tuple[str, str]:
    return element.name, f"{element.part}[{element.index}]"


def _grippers(
    mapping: PolicyMapping, action: Box, everything: list[Element]
) -> dict[str, tuple[float, float]]:
    if not (gripper := mapping.gripper):
        return {}
    moved = elements("action", action)
    names = gripper.names or [each.name for each in moved if "gripper" in each.name.lower()]
    known = {label for each in everything for label in _labels(each)} - {""}
    if not names or not known.issuperset(names):
        raise Mismatch(
            f"the policy has a gripper ({', '.join(names) or 'with no name given'}), but the "
            f"robot's action is {listed(moved)}. Say which it is with gripper.names"
        )
    conversions = {}
    for name in names:
        closed, opened = gripper.robot_closed, gripper.robot_open
        if closed is None or opened is None:
            at = next((each.index for each in moved if name in _labels(each)), None)
            closed, opened = (0, 0) if at is None else (action.low.item(at), action.high.item(at))
        if not 0 < abs(opened - closed) < math.inf:
            raise Mismatch(
                f"the policy's gripper runs from {gripper.closed:g} to {gripper.open:g}, but the "
                f"robot's action gives {name} no range. Set gripper.robot_closed and robot_open"
            )
        scale = (gripper.open - gripper.closed) / (opened - closed)
        conversions[name] = scale, gripper.closed - closed * scale
    return conversions
