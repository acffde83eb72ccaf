"""The one place that gives a physical arm its goals."""

import contextlib
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from capd.capabilities.robot.hardware.device import Device, Reading
from capd.capabilities.robot.safety.guard import Guard
from capd.capabilities.robot.safety.limits import Safety
from capd.capabilities.robot.safety.vitals import Vitals
from capd.capabilities.robot.spaces import Floats
from capd.core import errors

_SILENT_SECONDS = 1.0
_LONGEST_READ_SECONDS = 0.5  # the rest of a longer one is a stall of this machine, and no silence
_SAG = 0.02  # a servo rests about this far below its goal, and would sink by it at every hold
_STILL = 0.004  # in one period
_ASTRAY = 0.1  # beyond max_step, which no lag or overshoot explains


@dataclass(frozen=True)
class Stop:
    reason: str
    fault: bool = False
    """It is no part of the present episode: the equipment failed, or an earlier stop stands."""


class Pilot:
    """Its owner calls `steer`, if there is an action, and then `sense`, once in each period."""

    def __init__(self, device: Device, safety: Safety) -> None:
        self.device = device
        self.safety = safety
        self.stopped: Stop | None = None
        self.stops = 0
        """How many there have been, so that one that was cleared at once is still noticed."""
        self.lost = ""
        """Why the arm is out of reach, until the stop is cleared."""
        self.goal: Floats | None = None
        """None until the arm is engaged."""
        self.found_limp_at: Floats | None = None
        self.fresh = True
        """The last attempt to read succeeded."""
        self._steered_at = math.inf
        self._in_use = False
        try:
            joints = device.open()
            self.guard = Guard(safety, joints, device.control_hz, device.skeleton)
            self.vitals = Vitals(safety, joints.names, device.grippers)
            self.grips = np.isin(joints.names, device.grippers)
            self.reading = self._before = self._read_patiently()
        except BaseException:
            device.close()
            raise
        self._failed_at = self._silent_for = 0.0

    def engage(self) -> None:
        """Turns the torque on. A stopped arm may be in someone's hands, so it waits for `clear`."""
        self.require_reach()
        self._in_use = True
        if not self.stopped:
            self._power_on()

    def origin(self) -> Floats:
        """Where the next goal sets out from: the last one, unless its joint has left it.

        A servo that lost its power for a moment has fallen, and would leap back to a goal up there.
        """
        assert self.goal is not None
        position = self.reading.joints
        astray = np.abs(self.goal - position) > self.safety.max_step + _ASTRAY
        return np.where(astray, position, self.goal)

    def steer(self, wanted: Floats, guard: Guard | None = None) -> Floats:
        """Sends the goal that the limits allow, and gives it."""
        assert self.fresh
        assert not self.stopped
        goal = (guard or self.guard).next_goal(wanted, self.origin(), self.reading.joints)
        try:
            self.device.write(goal)
        except errors.Unavailable as error:
            self._lose(error)
        self.goal, self._steered_at = goal, time.monotonic()
        return goal

    def sense(self) -> None:
        if self.lost:
            return
        self._refresh()
        now = time.monotonic()
        if self.fresh and (symptom := self.vitals.check(self.reading, now)):
            self.stop(Stop(symptom.text, fault=not symptom.strain))
        if now - self._steered_at > self.safety.watchdog:
            self.hold(keep_grip=True)

    def hold(self, *, keep_grip: bool) -> None:
        """Makes the present position the goal. If the arm is not heard, `sense` tries again."""
        if self.goal is None or self.lost:
            return
        self._steered_at = -math.inf
        self._refresh()
        if self.fresh:
            with contextlib.suppress(errors.Unavailable):
                goal = self._resting_goal(keep_grip=keep_grip and not self.stopped)
                if (goal != self.goal).any():
                    self.device.hold(goal)
                self.goal, self._steered_at = goal, math.inf

    def stop(self, stop: Stop) -> None:
        if not self.stopped:
            self.stopped = stop
            self.stops += 1
            self.hold(keep_grip=False)

    def clear(self) -> None:
        """Ends a stop. The arm stays where it is."""
        if self.lost:
            self.device.close()
            self.device.open()
        self.reading = self._before = self._read_patiently()
        self.lost, self.fresh = "", True
        if symptom := self.vitals.distress(self.reading):
            raise errors.WrongState(f"The stop cannot be cleared while {symptom.text}.")
        if self.stopped and self._in_use:
            self._power_on()
        self.stopped = None

    def require_reach(self) -> None:
        if self.lost:
            raise errors.Unavailable(self.lost)

    def description(self) -> dict[str, Any]:
        space = self.guard.space
        return {
            "name": self.device.name,
            "control_hz": self.device.control_hz,
            "joints": {name: getattr(space, name) for name in ("low", "high", "names", "units")},
        }

    def state(self) -> dict[str, Any]:
        parts = {name: part for name, part in vars(self.reading).items() if name != "alarms"}
        if self.device.skeleton:
            parts["tip"] = self.device.skeleton(self.reading.joints)[0]
        return {
            "parts": {name: part for name, part in parts.items() if part is not None},
            "fresh": self.fresh,
            "lost": self.lost,
            "stopped": self.stopped and dict(vars(self.stopped)),
            "stops": self.stops,
        }

    def _power_on(self) -> None:
        """Where the arm stands, whatever goal its servos remember."""
        powered = self.device.powered()
        self.reading = self._before = self._read_patiently()
        goal = self.reading.joints
        if powered and self.goal is not None:
            goal = self._resting_goal(keep_grip=False)
        self.device.hold(goal)  # even an unchanged one, as a servo may have started afresh
        self.goal = goal
        if not powered:
            self.found_limp_at = self.reading.joints
        self.device.power_on()

    def _resting_goal(self, *, keep_grip: bool) -> Floats:
        assert self.goal is not None
        position = self.reading.joints
        keep = np.abs(self.goal - position) < _SAG
        if keep_grip:
            keep |= self.grips & (np.abs(position - self._before.joints) < _STILL)
        return np.where(keep, self.goal, position)

    def _refresh(self) -> None:
        try:
            self._before, self.reading = self.reading, self._read()
            self.fresh = True
        except errors.Unavailable as error:
            now = time.monotonic()
            lasted = min(now - self._failed_at, _LONGEST_READ_SECONDS)
            self._silent_for = 0.0 if self.fresh else self._silent_for + lasted
            self._failed_at, self.fresh = now, False
            if self._silent_for > _SILENT_SECONDS:
                self._lose(error)

    def _read_patiently(self) -> Reading:
        give_up = time.monotonic() + _SILENT_SECONDS
        while time.monotonic() < give_up:
            with contextlib.suppress(errors.Unavailable):
                return self._read()
            time.sleep(1 / self.device.control_hz)
        return self._read()

    def _read(self) -> Reading:
        reading = self.device.read()
        if not np.isfinite(reading.joints).all():
            raise errors.Unavailable(f"The arm reports the joint positions {reading.joints}.")
        return reading

    def _lose(self, error: errors.Error) -> None:
        self.lost, self.fresh = f"{error} Then clear the stop, to connect again.", False
        self.stopped = Stop(str(error).rstrip("."), fault=True)
        self.stops += 1
        self.device.close()
