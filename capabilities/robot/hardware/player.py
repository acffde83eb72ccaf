"""The live clock of a physical arm, whose beat is its driver's."""

import time
from typing import TYPE_CHECKING

from capd.capabilities.robot.episode import Episode
from capd.capabilities.robot.motion import Motion
from capd.capabilities.robot.player import LivePlayer
from capd.core import errors

if TYPE_CHECKING:
    from capd.capabilities.robot.hardware.backend import ArmBackend


class CutShort(Exception):
    """The driver takes no more of what is queued. With an `error`, no agent is to blame."""

    def __init__(self, reason: str, error: errors.Error | None = None) -> None:
        super().__init__(reason)
        self.error = error


class DrivenPlayer(LivePlayer):
    """An action returns at the tick that sends it, which leaves a whole period for the next."""

    def __init__(self, episode: Episode, arm: "ArmBackend", watchdog: float) -> None:
        assert episode.spec.control_hz is not None
        super().__init__(episode, episode.spec.control_hz)
        self._arm = arm
        self._watchdog = watchdog
        self._asked_at = 0.0

    def admit(self) -> None:
        if cut := self._arm.new_stop():
            self._cut(cut)
        self._arm.require_unstopped()

    def attend(self, motion: Motion) -> float:
        self._asked_at = time.monotonic()
        return super().attend(motion)

    def keep_time(self) -> float | None:
        if self._due is None:
            return None
        now = time.monotonic()
        # A daemon that has frozen could pass on no stop, so its chunk waits for it.
        if self._queue and now - self._asked_at < self._watchdog:
            self._report_late(self._queue[0])
            try:
                self._advance()
            except CutShort as cut:
                self._cut(cut)
            if self._due is not None:
                self._due = time.monotonic() + self._period
            return 0.0
        if now >= self._due:
            self._due += self._period
            self._hold()
        return None if self._due is None else max(self._due - now, 0.0)

    def _hold(self) -> None:
        try:
            self.episode.record(outcome := self._arm.idle())
        except errors.Error as error:
            self._cut(CutShort(str(error), error))
            return
        self.episode.late += 1
        self._late_steps += 1
        self._late_reward += outcome.reward
        self._flush_if_ended()

    def _cut(self, cut: CutShort) -> None:
        while cut.error and self._queue:
            self._queue.popleft().result = cut.error
        self.halt(str(cut))

    def _finish(self, motion: Motion, cut_short: str) -> None:
        try:
            super()._finish(motion, cut_short)
        except errors.Error as error:  # the arm cannot be observed
            motion.result = error
