"""Plays an episode's motions in turn, by its clock."""

import time
from collections import deque

from capd.capabilities.robot import actions
from capd.capabilities.robot.backend import Outcome
from capd.capabilities.robot.episode import Episode
from capd.capabilities.robot.motion import Motion
from capd.core import errors

_STRETCH_SECONDS = 0.02  # the longest that it plays without a look at the daemon's orders
_TURN_SECONDS = 0.005


class Player:
    """The lockstep clock: time passes only while a caller waits for a motion."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self._queue: deque[Motion] = deque()

    def admit(self) -> None:
        """Raises if no motion may be queued."""
        self.episode.require_running()

    def queue(self, motion: Motion) -> None:
        self._queue.append(motion)
        self._flush_if_ended()

    def drop(self, motion: Motion) -> None:
        if motion in self._queue:
            self._queue.remove(motion)

    def halt(self, reason: str) -> None:
        """Overtakes every motion. Each is answered with how far it came."""
        while self._queue:
            self._finish(self._queue.popleft(), reason)

    def attend(self, motion: Motion) -> float:
        """Does what is due. Gives the seconds until `motion` can have come further."""
        if motion is not self._queue[0]:
            return _TURN_SECONDS
        pause_at = time.monotonic() + _STRETCH_SECONDS
        self._advance()
        while motion.result is None and time.monotonic() < pause_at:
            self._advance()
        return 0.0

    def keep_time(self) -> float | None:
        """Takes the steps that no caller asks for. Gives the seconds until the next, if any."""
        return None

    def _advance(self) -> None:
        motion = self._queue[0]
        try:
            motion.advance(self.episode)
        except errors.Error as error:
            motion.result = error
        if motion.result is not None:
            self._queue.popleft()
            self._flush_if_ended()

    def _finish(self, motion: Motion, cut_short: str) -> None:
        motion.finish(self.episode, cut_short)

    def _flush_if_ended(self) -> None:
        if self.episode.reason:
            self.halt("")


class LivePlayer(Player):
    """The live clock: from the first action on, a step is taken in every control period."""

    def __init__(self, episode: Episode, control_hz: float) -> None:
        super().__init__(episode)
        self._period = 1 / control_hz
        self._due: float | None = None
        self._late_steps = 0  # since the last motion
        self._late_reward = 0.0

    def admit(self) -> None:
        """An episode can end while an action is on its way, so that is no caller's mistake."""

    def queue(self, motion: Motion) -> None:
        if self._due is None:
            self._due = time.monotonic()
        super().queue(motion)

    def halt(self, reason: str) -> None:
        self._due = None
        super().halt(reason)

    def attend(self, motion: Motion) -> float:
        return self.keep_time() or 0.0

    def keep_time(self) -> float | None:
        now = time.monotonic()
        pause_at = now + _STRETCH_SECONDS
        while self._due is not None and self._due <= now:
            if now > pause_at:  # it cannot catch up, so the world's time slips
                self._due = now
                return 0.0
            self.episode.overruns += now - self._due > self._period
            self._due += self._period
            if self._queue:
                self._report_late(motion := self._queue[0])
                self._advance()
                if isinstance(motion.result, errors.Crashed):  # a further step would hide its cause
                    raise motion.result
            else:
                self._hold()
            now = time.monotonic()
        return None if self._due is None else self._due - now

    def _hold(self) -> None:
        episode = self.episode
        if episode.action is None:  # the first motion was refused or dropped
            self._due = None
            return
        try:
            held = episode.backend.hold(episode.action)
            episode.apply(actions.checked(episode.spec.action, held, "The holding action"))
        except errors.Crashed:
            raise
        except errors.Error as error:
            episode.settle(Outcome(truncated=True, reason=str(error)))
        else:
            episode.late += 1
            self._late_steps += 1
            self._late_reward += float(episode.outcome.reward)
        self._flush_if_ended()

    def _finish(self, motion: Motion, cut_short: str) -> None:
        self._report_late(motion)
        super()._finish(motion, cut_short)

    def _report_late(self, motion: Motion) -> None:
        if self._late_steps:
            motion.note_late(self._late_steps, self._late_reward)
            self._late_steps, self._late_reward = 0, 0.0
