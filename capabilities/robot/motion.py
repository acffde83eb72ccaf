"""The actions of one call, and what has come of them."""

import dataclasses
from collections.abc import Sequence, Set
from typing import Any

from capd.capabilities.robot import bulk, orders, reports, values
from capd.capabilities.robot.episode import Episode
from capd.capabilities.robot.shelf import Shelf
from capd.core import errors
from capd.protos import robot_pb2 as pb

LAST = -1


class Motion:
    """It renders `cameras` after each action whose index is in `frames_at`."""

    def __init__(
        self,
        actions: Sequence[Any],
        cameras: Sequence[str],
        frames_at: Set[int] = frozenset([LAST]),
        history: bool = False,
        shelf: Shelf | None = None,
    ) -> None:
        self._actions = actions
        self._cameras = cameras
        self._frames_at = frames_at
        self._history = history
        self._shelf = shelf
        self._step = pb.RobotStep()
        self._clamped: dict[str, Any] = {}
        self._history_frames: dict[int, bulk.Pieces] = {}
        self.allowed = len(actions)
        self.result: bulk.Pieces | errors.Error | None = None  # the reply

    def advance(self, episode: Episode) -> None:
        """Applies its next action, and sets `result` if that is its last."""
        step, index = self._step, self._step.steps
        clamped = episode.apply(self._actions[index])
        self._clamped.update(clamped)
        step.steps += 1
        step.reward += float(episode.outcome.reward)
        ended = bool(episode.reason) or step.steps == len(self._actions)
        if self._history:
            entry = step.history.add(
                steps=1, first_step=episode.steps - 1, reward=float(episode.outcome.reward)
            )
            values.write(entry.action, episode.action)
            reports.write_outcome(entry, episode.outcome, clamped)
            last = ended or step.steps == self.allowed
            if not last:  # whose observation is the chunk's own, and travels once
                cameras = self._cameras if index in self._frames_at else ()
                if frames := reports.observe(entry.observation, episode, cameras):
                    self._history_frames[index] = frames
        if ended:
            self.finish(episode)
        elif step.steps == self.allowed:
            self.finish(
                episode, f"the task's max_steps ran out after {step.steps} of these actions"
            )

    def note_late(self, steps: int, reward: float) -> None:
        """The late steps that came before it."""
        self._step.late = steps
        self._step.reward += reward

    def finish(self, episode: Episode, cut_short: str = "") -> None:
        step, outcome = self._step, episode.outcome
        if cut_short:
            outcome = dataclasses.replace(outcome, truncated=True, reason=cut_short)
        step.first_step = episode.steps - step.steps
        if step.steps:
            values.write(step.action, episode.action)
        reports.write_outcome(step, outcome, self._clamped)
        wanted = LAST in self._frames_at or step.steps - 1 in self._frames_at
        cameras = self._cameras if wanted else ()
        frames = reports.observe(step.observation, episode, cameras, self._shelf)
        traced = step.SerializeToString()
        if not (frames or self._history_frames):
            self.result = orders.response([traced])
            return
        history: bulk.Pieces = []
        for index, entry in enumerate(step.history):
            pieces = _with_frames(entry, self._history_frames.get(index, []))
            history += bulk.nested(pb.RobotStep.HISTORY_FIELD_NUMBER, pieces)
        del step.history[:]
        self.result = orders.response(_with_frames(step, frames) + history, traced)


def _with_frames(step: pb.RobotStep, frames: bulk.Pieces) -> bulk.Pieces:
    addition = bulk.nested(pb.RobotStep.OBSERVATION_FIELD_NUMBER, frames) if frames else []
    return [step.SerializeToString(), *addition]
