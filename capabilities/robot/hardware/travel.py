"""A slow move to one pose, for a reset, for jogging and for parking."""

import numpy as np

from capd.capabilities.robot.hardware.pilot import Pilot
from capd.capabilities.robot.safety.guard import Guard
from capd.capabilities.robot.spaces import Floats
from capd.core import errors

_SPEED = 1.0
_ARRIVED = 0.06
_PROGRESS = 0.002
_PATIENCE_SECONDS = 1.0
_SETTLE_SECONDS = 0.1


class Travel:
    def __init__(self, pilot: Pilot, pose: Floats, guard: Guard) -> None:
        self._pilot = pilot
        self._pose = pose
        self._guard = guard
        self._period = 1 / pilot.device.control_hz
        self._nearest = np.inf
        self._stalled = 0.0

    @property
    def is_near(self) -> bool:
        return bool(self._missing().max() < _ARRIVED)

    def advance(self) -> bool:
        """Steers for one period. True once the arm is there; raises if it cannot get there."""
        pilot = self._pilot
        away = np.abs(self._pose - pilot.reading.joints)
        self._stalled += self._period
        if away.sum() < self._nearest - _PROGRESS:
            self._nearest, self._stalled = away.sum(), 0.0
        if self._stalled > _SETTLE_SECONDS and self.is_near:
            return True
        if self._stalled > _PATIENCE_SECONDS:
            missing = self._missing()
            pilot.hold(keep_grip=True)
            joint = self._guard.space.names[int(missing.argmax())]
            raise errors.WrongState(
                f"The arm stopped with {joint} {missing.max():.2f} short of where it was going: "
                "a safety limit or an obstacle is in the way."
            )
        origin = pilot.origin()
        left = self._pose - origin
        if left.any():
            stride = min(_SPEED, pilot.safety.max_speed) * self._period
            share = stride / np.abs(left).max()
            pilot.steer(self._pose if share >= 1 else origin + share * left, self._guard)
        return False

    def _missing(self) -> Floats:
        """A gripper does not count, as it may have something in it."""
        return np.where(self._pilot.grips, 0, np.abs(self._pose - self._pilot.reading.joints))
