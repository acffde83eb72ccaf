"""A mapping, checked against one robot's spec: observations one way, and actions the other."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot.client import Observation
from capd.capabilities.robot.spaces import FRAME_PREFIX, Box, RobotSpec
from capd.core import errors
from capd.harnesses.vla import images
from capd.harnesses.vla.mapping import ImageInput, PolicyMapping, StateInput
from capd.harnesses.vla.units import Element, Mismatch, Units, elements, listed

_INDEXED = re.compile(r"(.+)\[(?:(\d+)|(\d*):(\d*))\]")
_BLANK_SIZE = (224, 224)


class NotFinite(Exception):
    """The policy asked for NaN or infinity."""


class _State(NamedTuple):
    elements: list[Element]
    scale: NDArray[np.float64]
    offset: NDArray[np.float64]
    within: str | None


class Translator:
    def __init__(self, mapping: PolicyMapping, spec: RobotSpec) -> None:
        self._mapping = mapping
        self._spec = spec
        try:
            self._check()
        except Mismatch as mismatch:
            raise errors.InvalidArgument(
                f"The policy does not fit the robot {spec.name}: {mismatch}. Nothing moved. "
                "Declare how they match with --agent-arg mapping=FILE."
            ) from None

    def _check(self) -> None:
        mapping, spec = self._mapping, self._spec
        rate = spec.control_hz
        if mapping.control_hz and not math.isclose(mapping.control_hz, rate or 0, rel_tol=0.01):
            robots = f"runs at {rate:g} Hz" if rate else "states no rate"
            raise Mismatch(f"the policy acts at {mapping.control_hz:g} Hz, but the robot {robots}")
        if not isinstance(spec.action, Box):
            kind = type(spec.action).__name__
            raise Mismatch(f"a policy's actions are arrays, but the robot's is a {kind}")
        self._action = spec.action
        self._numbers = {
            part: elements(part, space)
            for part, space in spec.observation.items()
            if isinstance(space, Box) and len(space.shape) < 2 and not _is_frame(part)
        }
        units = Units(mapping, self._action, [e for part in self._numbers.values() for e in part])

        self._choose_images()
        self._choose_states(units)
        keys = [(wanted.within, key) for key, (_, wanted) in self._images.items()]
        keys += [(state.within, key) for key, state in self._states.items()]
        nests = {within for within, _ in keys if within}
        keys += [(None, key) for key in (mapping.prompt, *self._untouched, *nests)]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise Mismatch(f"the mapping sends two things as {twice[1]!r}")
        moved = elements("action", self._action)
        self._columns = self._order(moved)
        self._scale, self._offset = np.array([units.to_policy(each) for each in moved]).T

    def _choose_images(self) -> None:
        self._images: dict[str, tuple[str | None, ImageInput]]
        if (wanted := self._mapping.images) is None:  # each goes as it is, so it need not be RGB
            frames = filter(_is_frame, self._spec.observation)
            self._images = {part: (part, ImageInput()) for part in frames}
        else:
            self._images = {key: (self._frame(key, each), each) for key, each in wanted.items()}
        parts = [part for part, _ in self._images.values() if part and _is_frame(part)]
        self.cameras = [part.removeprefix(FRAME_PREFIX) for part in dict.fromkeys(parts)]

    def _choose_states(self, units: Units) -> None:
        wanted = self._mapping.state
        self._untouched = []
        if wanted is None:
            wanted = {
                part: StateInput([part])
                for part, numbers in self._numbers.items()
                if any(units.to_policy(each) != (1, 0) for each in numbers)
            }
            others = (part for part in self._spec.observation if part not in wanted)
            self._untouched = [part for part in others if not _is_frame(part)]
        self._states = {}
        for key, each in wanted.items():
            chosen = self._state(key, each)
            scale, offset = np.array([units.to_policy(element) for element in chosen]).T
            self._states[key] = _State(chosen, scale, offset, each.within)

    def observation(self, seen: Observation, prompt: str) -> dict[str, Any]:
        message: dict[str, Any] = {part: seen[part] for part in self._untouched if part in seen}
        message[self._mapping.prompt] = prompt

        def put(within: str | None, key: str, value: NDArray[Any]) -> None:
            (message.setdefault(within, {}) if within else message)[key] = value

        for key, (part, wanted) in self._images.items():
            frame = seen[part] if part else np.zeros((*(wanted.size or _BLANK_SIZE)[::-1], 3), "u1")
            put(wanted.within, key, images.prepare(frame, wanted))
        for key, state in self._states.items():
            numbers = [np.asarray(seen[each.part]).item(each.index) for each in state.elements]
            put(state.within, key, (state.scale * numbers + state.offset).astype(np.float32))
        return message

    def chunk(self, reply: Mapping[str, Any]) -> NDArray[Any]:
        """The reply's actions, in the robot's order and units. One action is a chunk of one."""
        key, shape = self._mapping.action.key, self._action.shape
        if key not in reply:
            raise errors.InvalidArgument(
                f"The policy's reply has no {key!r}, only: {', '.join(map(str, reply)):.200}. "
                "Name the right one with the mapping's action.key. Nothing moved."
            )
        try:
            given = np.asarray(reply[key])
        except ValueError:  # rows of several lengths
            given = np.asarray(None)
        if given.dtype.kind not in "biuf":
            raise errors.InvalidArgument(
                f"The policy's actions must be an array of numbers, not {reply[key]!r:.120}. "
                "Nothing moved."
            )
        chunk = given[np.newaxis] if given.shape == shape else given
        width = len(self._columns)
        if not chunk.size or not chunk.ndim or chunk.shape[1:] not in (shape, (width,)):
            raise errors.InvalidArgument(
                f"The policy's actions have shape {given.shape}, but the robot {self._spec.name} "
                f"takes (steps, {width}): {listed(elements('action', self._action))}. "
                "Nothing moved."
            )
        rows: NDArray[Any] = chunk.reshape(len(chunk), width)[:, self._columns]
        if self._offset.any() or (self._scale != 1).any():  # or else not even the dtype changes
            with np.errstate(over="ignore"):
                rows = (rows - self._offset) / self._scale
        for step, at in np.argwhere(~np.isfinite(rows))[:1]:
            value = "NaN" if np.isnan(rows[step, at]) else "infinity"
            name = listed([elements("action", self._action)[at]])
            raise NotFinite(f"The policy gave {value} for {name}, in action {step} of a chunk.")
        return rows.reshape(len(rows), *shape)

    def far_out_of_bounds(self, chunk: NDArray[Any]) -> str | None:
        """Describes a value that misses its range by half that range's width, as other units do."""
        low, high = (
            np.ravel(bound).astype(float) for bound in (self._action.low, self._action.high)
        )
        rows = chunk.reshape(len(chunk), -1)
        margin = np.where(high > low, high / 2 - low / 2, np.inf)
        for step, at in np.argwhere((rows + margin < low) | (rows - margin > high))[:1]:
            element = elements("action", self._action)[at]
            unit = f" {element.unit}".rstrip()
            return (
                f"{rows[step, at]:.3g}{unit} for {listed([element])}, whose range is "
                f"{low[at]:.3g} to {high[at]:.3g}"
            )
        return None

    def _frame(self, key: str, wanted: ImageInput) -> str | None:
        """The part of the observation that is sent as `key`."""
        if wanted.blank:
            return None
        camera = wanted.camera or re.split(r"[./]", key)[-1]
        frames = {
            part.removeprefix(FRAME_PREFIX): part
            for part, space in self._spec.observation.items()
            if isinstance(space, Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)
        }
        if part := frames.get(camera.removeprefix(FRAME_PREFIX)):
            return part
        raise Mismatch(
            f"the policy's image {key!r} needs the camera {camera!r}, but the robot's cameras are: "
            f"{', '.join(frames) or 'none'}"
        )

    def _state(self, key: str, wanted: StateInput) -> list[Element]:
        parts = wanted.parts or [p for p in (key, "joints") if p in self._numbers][:1]
        chosen = [each for part in parts or self._numbers for each in self._select(key, part)]
        if not chosen or wanted.size not in (None, len(chosen)):
            raise Mismatch(
                f"the policy's {key!r} has {wanted.size or 'some'} values, but the robot gives it "
                f"{len(chosen)} ({listed(chosen)}). {self._offer()}"
            )
        return chosen

    def _select(self, key: str, selector: str) -> list[Element]:
        if selector in self._numbers:
            return self._numbers[selector]
        if (match := _INDEXED.fullmatch(selector)) and (part := self._numbers.get(match[1])):
            start = int(match[2] or match[3] or 0)
            stop = start + 1 if match[2] else int(match[4] or len(part))
            found = part[start:stop] if stop <= len(part) else []
        else:
            every = [each for part in self._numbers.values() for each in part if each.name]
            found = [each for each in every if selector in (each.name, f"{each.part}.{each.name}")]
            if len(found) > 1:
                choices = " or ".join(f"{each.part}.{each.name}" for each in found)
                raise Mismatch(f"the policy's {key!r} needs {selector!r}, which may be {choices}")
        if not found:
            raise Mismatch(
                f"the policy's {key!r} needs {selector!r}, which the robot lacks. {self._offer()}"
            )
        return found

    def _offer(self) -> str:
        parts = (f"{part} ({listed(chosen)})" for part, chosen in self._numbers.items())
        return f"The robot observes: {'; '.join(parts) or 'no numbers'}"

    def _order(self, moved: list[Element]) -> list[int]:
        """For each of the robot's values, the policy's column."""
        wanted = self._mapping.action
        names = [each.name or f"action[{each.index}]" for each in moved]
        if wanted.size not in (None, len(names)):
            raise Mismatch(
                f"the policy's action has {wanted.size} values, but the robot's has {len(names)} "
                f"({listed(moved)})"
            )
        if not wanted.order:
            return list(range(len(names)))
        if sorted(wanted.order) != sorted(names):
            raise Mismatch(
                f"the policy's action is {', '.join(wanted.order)}, but the robot's is "
                f"{listed(moved)}"
            )
        return [wanted.order.index(name) for name in names]


def _is_frame(part: str) -> bool:
    return part.startswith(FRAME_PREFIX)
