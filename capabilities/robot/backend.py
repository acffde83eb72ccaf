"""What a simulator or a driver implements to become a `Robot`."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from capd.capabilities.robot.spaces import RobotSpec

if TYPE_CHECKING:
    from capd.capabilities.robot.episode import Episode
    from capd.capabilities.robot.player import Player


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What came of one action. The agent sees all of it."""

    reward: float = 0.0
    terminated: bool = False
    """The episode reached an end of its own."""
    truncated: bool = False
    """The episode was cut short."""
    success: bool | None = None
    """Whether the goal is met now. None where there is no goal."""
    reason: str = ""
    """Why the episode ended, if it did."""
    info: Mapping[str, Any] = field(default_factory=dict)
    applied: NDArray[Any] | None = None
    """The action that was really sent, if limits of the backend's own may have changed it."""

    def _notes(self, clamped: Mapping[str, Any]) -> dict[str, Any]:
        """The `info` that the agent gets."""
        info = dict(self.info)
        if clamped:
            info["clamped"] = clamped
        if self.success is not None:
            info.setdefault("success", bool(self.success))
        if self.reason:
            info["reason"] = self.reason
        return info


class Backend(abc.ABC):
    """One robot for one session, in a worker process, so its methods may block.

    capd checks and clamps actions, plays chunks, sums rewards and refuses steps after the end. A
    `capd.Error` that a method raises reaches the caller as it is, and the backend goes on. Any
    other exception counts as a crash.
    """

    _keeps_floats = False  # its actions keep the precision that they came in
    _draws_harmlessly = False  # render() changes nothing, so a watcher may call it

    @abc.abstractmethod
    def spec(self) -> RobotSpec:
        """Asked again after each reset, which may change it."""

    @abc.abstractmethod
    def reset(self, seed: int | None, options: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """Begins an episode. The first has a seed; None means that the random stream goes on.

        It may return notes for the agent, as Gymnasium's `info`.
        """

    @abc.abstractmethod
    def step(self, action: Any) -> Outcome:
        """Applies a finite action that has the spec's shape, type and bounds."""

    @abc.abstractmethod
    def observe(self) -> Mapping[str, Any]:
        """Every part of the spec's observation but the cameras' frames."""

    def render(self, camera: str) -> NDArray[Any]:
        """The spec's part `image.<camera>`. It is called only for frames that are wanted."""
        raise NotImplementedError(f"the spec has the camera {camera!r}, so define render()")

    def depth(self, camera: str) -> NDArray[Any]:
        """The spec's part `depth.<camera>`. It is called just after `render(camera)`."""
        raise NotImplementedError(f"the spec has depth.{camera}, so define depth()")

    def hold(self, last: Any) -> Any:
        """The action for a step of the live clock that no action has come for.

        Repeating the `last` one holds a position. Actions that are speeds or changes need zero.
        """
        return last

    def truth(self) -> Mapping[str, Any]:
        """What only a grader may know."""
        return {}

    def save(self) -> Any:
        """Its whole state, for a checkpoint or a fork, as a value that can be pickled.

        Without it, `reset` and `step` are called again with the same arguments.
        """
        raise NotImplementedError

    def load(self, state: Any) -> None:
        """Takes up what `save` gave in another process. It is called in place of `reset`."""
        raise NotImplementedError("save() gives a state, so define load()")

    def close(self) -> None:  # noqa: B027
        """The session ends. The process may go on to serve another."""

    def _player(self, episode: "Episode") -> "Player | None":
        """For a backend that keeps time itself."""
        return None
