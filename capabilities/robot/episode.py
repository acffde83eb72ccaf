"""An episode's accounts, and the one place where an action reaches a backend."""

import copy
import math
from typing import Any, TypeVar

import numpy as np

from capd.capabilities.robot import actions
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.history import History
from capd.capabilities.robot.safety.limiter import Limiter
from capd.capabilities.robot.spaces import RobotSpec
from capd.core import errors

_T = TypeVar("_T")
_ACCOUNTS = ("steps", "late", "overruns", "total_reward", "reason", "outcome", "action")


class Episode:
    def __init__(
        self,
        backend: Backend,
        spec: RobotSpec,
        limit: Limiter | None = None,
        history: History | None = None,
    ) -> None:
        """`limit` turns an action within bounds into one that is safe."""
        self._limit = limit
        self._history = history
        self.backend = backend
        self.spec = spec
        self.cameras = spec.cameras
        self.steps = 0
        self.late = 0
        self.overruns = 0
        self.total_reward = 0.0
        self.reason = ""  # set when it ends
        self.outcome = Outcome()  # of the last step
        self.action: Any = None  # the last one applied
        self.last_frames: dict[str, Any] = {}  # that a caller was sent, by camera

    def save(self) -> Any:
        return {name: getattr(self, name) for name in _ACCOUNTS}, self._limit and self._limit.goal

    def load(self, state: Any) -> None:
        accounts, goal = state
        vars(self).update(accounts)
        if self._limit:
            self._limit.goal = goal

    def require_running(self) -> None:
        if self.reason:
            raise errors.WrongState(
                f"The episode ended at step {self.steps}: {self.reason}. "
                "The robot takes no action until it is reset."
            )

    def apply(self, wanted: Any) -> dict[str, Any]:
        """Takes one step with a checked action. Gives what was clamped, by name."""
        clamped: dict[str, Any] = {}
        action = actions.clamp(self.spec.action, wanted, clamped, self.backend._keeps_floats)
        if self._limit:
            action = actions.replace(self.spec.action, action, self._limit(action), clamped)
        # A backend may write to it.
        given = action.copy() if isinstance(action, np.ndarray) else copy.deepcopy(action)
        outcome = returned(self.backend.step(given), Outcome, "A backend's step()")
        if self._history:
            self._history.note_step(action)
        if outcome.applied is not None:
            action = actions.replace(self.spec.action, action, outcome.applied, clamped)
        self.action = action
        self.record(outcome)
        return clamped

    def record(self, outcome: Outcome) -> None:
        if not math.isfinite(self.total_reward + float(outcome.reward)):
            outcome = Outcome(
                truncated=True, reason=f"the backend gave the reward {float(outcome.reward)}"
            )
        self.steps += 1
        self.total_reward += float(outcome.reward)
        self.settle(outcome)

    def settle(self, outcome: Outcome) -> None:
        self.outcome = outcome
        if outcome.terminated or outcome.truncated:
            self.reason = outcome.reason or ("terminated" if outcome.terminated else "truncated")


def returned(value: _T, kind: type, source: str) -> _T:
    if not isinstance(value, kind):
        raise errors.Crashed(
            f"{source} must return a capd.capabilities.robot.{kind.__name__}, not {value!r:.80}."
        )
    return value
