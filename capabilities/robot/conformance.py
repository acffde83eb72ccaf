"""Tests that any `Backend` or `Device` can inherit. Pytest collects a subclass named Test....

class TestMyArm(DeviceContract):
    def make_device(self):
        return MyArm("/dev/ttyUSB0")
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from capd.capabilities.robot import actions
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.hardware.device import Device
from capd.capabilities.robot.hardware.pilot import Pilot
from capd.capabilities.robot.hardware.travel import Travel
from capd.capabilities.robot.safety.limits import Safety
from capd.capabilities.robot.spaces import DEPTH_PREFIX, FRAME_PREFIX, Box
from capd.core import errors

__all__ = ["BackendContract", "DeviceContract"]


class BackendContract:
    """For a simulator."""

    def make_backend(self) -> Backend:
        raise NotImplementedError("Define make_backend().")

    def make_action(self, space: Any) -> Any:
        """Override it if the action is not a Box, or if the one nearest to zero will not do."""
        return np.clip(np.zeros(space.shape, space.dtype), space.low, space.high)

    def test_observations_are_as_the_spec_says(self) -> None:
        with contextlib.closing(self.make_backend()) as backend:
            backend.reset(0, {})
            spec, parts = backend.spec(), dict(backend.observe())
            for camera in spec.cameras:
                parts[FRAME_PREFIX + camera] = backend.render(camera)
                if DEPTH_PREFIX + camera in spec.observation:
                    parts[DEPTH_PREFIX + camera] = backend.depth(camera)
            _require(parts.keys() == spec.observation.keys(), "It observes the spec's parts.")
            for name, space in spec.observation.items():
                actions.checked(space, parts[name], f"The observation's {name!r}")

    def test_a_step_gives_an_outcome_with_a_finite_reward(self) -> None:
        with contextlib.closing(self.make_backend()) as backend:
            backend.reset(0, {})
            outcome = backend.step(self.make_action(backend.spec().action))
            _require(isinstance(outcome, Outcome), "step() returns an Outcome.")
            _require(np.isfinite(outcome.reward), "A reward is finite.")

    def test_a_seed_repeats_its_episode_whatever_came_before(self) -> None:
        def episode(backend: Backend, seed: int) -> list[str]:
            backend.reset(seed, {})
            seen = [_exactly(backend.observe())]
            for _ in range(10):
                outcome = backend.step(self.make_action(backend.spec().action))
                seen.append(_exactly([outcome.reward, backend.observe()]))
                if outcome.terminated or outcome.truncated:
                    break
            return seen

        with contextlib.closing(self.make_backend()) as backend:
            first, _, again = (episode(backend, seed) for seed in (7, 8, 7))
        _require(first == again, "The same seed and actions give the same episode.")

    def test_observing_changes_nothing(self) -> None:
        with contextlib.closing(self.make_backend()) as backend:
            backend.reset(0, {})
            before = _exactly(backend.observe())
            backend.truth()
            _require(before == _exactly(backend.observe()), "Only a step lets time pass.")


class DeviceContract:
    """For a physical arm. It moves each joint by `nudge` and back, so start it limp, at rest."""

    nudge = 0.15
    tolerance = 0.04

    def make_device(self) -> Device:
        raise NotImplementedError("Define make_device().")

    def test_opening_names_and_bounds_each_joint(self) -> None:
        with contextlib.closing(self.make_device()) as device:
            joints = device.open()
            _require(isinstance(joints, Box) and joints.names, "open() gives a Box with names.")
            _require(np.isfinite([joints.low, joints.high]).all(), "Each joint has finite limits.")
            _require(set(device.grippers) <= set(joints.names), "A gripper is one of the joints.")
            reading = device.read()
            for part in (reading.joints, reading.temperature, reading.load, reading.voltage):
                fits = part is None or (np.shape(part) == joints.shape and np.isfinite(part).all())
                _require(fits, "A reading has one finite number for each joint.")

    def test_opening_leaves_the_torque_off(self) -> None:
        with contextlib.closing(self.make_device()) as device:
            device.open()
            device.read()
            _require(not device.powered(), "Only power_on() turns the torque on.")

    def test_the_port_has_one_user_until_it_is_closed(self) -> None:
        with (
            contextlib.closing(self.make_device()) as first,
            contextlib.closing(self.make_device()) as second,
        ):
            first.open()
            _require(_refuses(second.open), "A port that is in use is refused with a capd.Error.")
            first.close()
            first.close()
            _require(_refuses(first.read), "A closed device raises, and gives no old reading.")
            second.open()
            second.close()
            first.open()

    def test_the_torque_comes_on_without_a_jump(self) -> None:
        with self._engaged() as pilot:
            start = pilot.reading.joints
            time.sleep(0.3)
            _require(pilot.device.powered(), "power_on() turns the torque on.")
            moved = np.abs(pilot.device.read().joints - start).max()
            _require(moved < self.tolerance, "The arm stays where it stood.")
            pilot.device.power_off()
            _require(not pilot.device.powered(), "power_off() turns the torque off.")

    def test_each_joint_goes_where_it_is_sent_and_no_other_moves(self) -> None:
        with self._engaged() as pilot:
            start, space = pilot.reading.joints, pilot.guard.space
            for at, joint in enumerate(space.names):
                pose = start.copy()
                pose[at] += np.copysign(self.nudge, space.low[at] + space.high[at] - 2 * start[at])
                for goal in (pose, start):
                    travel = Travel(pilot, goal, pilot.guard.reaching(start).reaching(pose))
                    while pilot.stopped is None and not (pilot.fresh and travel.advance()):
                        time.sleep(1 / pilot.device.control_hz)
                        pilot.sense()
                    miss = np.abs(pilot.reading.joints - goal).max()
                    _require(miss < self.tolerance, f"{joint} is read in the units it is sent in.")

    @contextlib.contextmanager
    def _engaged(self) -> Iterator[Pilot]:
        pilot = Pilot(self.make_device(), Safety())
        with contextlib.closing(pilot.device):
            try:
                pilot.engage()
                yield pilot
            finally:
                pilot.device.power_off()


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(f"This rule is broken: {rule}")


def _refuses(call: Callable[[], object]) -> bool:
    try:
        call()
    except errors.Error:
        return True
    return False


def _exactly(value: object) -> str:
    with np.printoptions(threshold=1 << 30, floatmode="unique"):
        return repr(value)
