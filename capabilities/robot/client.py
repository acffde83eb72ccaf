"""`session.robot`."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from capd.capabilities.robot import values
from capd.capabilities.robot.spaces import FRAME_PREFIX, RobotSpec
from capd.core.capability import Link
from capd.core.errors import InvalidArgument
from capd.protos import robot_pb2 as pb

Observation: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Step:
    """What came of an action, or of a chunk of them."""

    observation: Observation
    reward: float
    """The sum over the actions that were applied."""
    terminated: bool
    """The episode reached an end of its own, such as success."""
    truncated: bool
    """The episode was cut short."""
    info: dict[str, Any]
    """Where they apply: `clamped` (the values really sent, by name), `success` and `reason`."""
    steps: int
    """How many actions were applied."""


@dataclass(frozen=True)
class RobotState:
    """An episode as a grader sees it."""

    success: bool
    episode_return: float
    steps: int
    reason: str
    """Why the episode ended. Empty while it runs."""
    truth: dict[str, Any]
    """The scene as it really is."""


class RobotClient:
    """A session's robot. `cameras` names the frames to render: all by default, none for `[]`.

    If the simulator dies, calls raise `Crashed` until the next `reset`.
    """

    def __init__(self, link: Link) -> None:
        self._link = link

    async def spec(self) -> RobotSpec:
        """The action's and the observation's shapes, names, units and bounds, and the rate."""
        spec = await self._link.call("Spec", pb.RobotSpecRequest(), pb.RobotSpec)
        return RobotSpec._from_wire(spec)

    async def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        cameras: Iterable[str] | None = None,
    ) -> Observation:
        """Begins an episode. An agent may not, once its task has started.

        With no `seed`, the first reset takes the session's and later ones go on with the stream.
        """
        request = pb.RobotResetRequest(cameras=_choice(cameras))
        if seed is not None:
            if not (isinstance(seed, numbers.Integral) and 0 <= int(seed) < 1 << 64):
                raise InvalidArgument(
                    f"A seed is a whole number from 0 to 2**64 - 1, not {seed!r:.80}."
                )
            request.seed = int(seed)
        if options is not None:
            if not isinstance(options, Mapping):
                raise InvalidArgument(
                    f'options is a dict, such as {{"scene": "reach"}}, not {options!r:.80}.'
                )
            values.write_record(request.options, options)
        return _observation(await self._link.call("Reset", request, pb.RobotObservation))

    async def observe(self, *, cameras: Iterable[str] | None = None) -> Observation:
        """What the robot senses now. No time passes."""
        request = pb.RobotObserveRequest(cameras=_choice(cameras))
        return _observation(await self._link.call("Observe", request, pb.RobotObservation))

    async def step(self, action: ArrayLike, *, cameras: Iterable[str] | None = None) -> Step:
        """Applies an action for one control period, clamped to the spec's bounds.

        Raises `InvalidArgument` for a wrong shape, NaN or infinity, and `WrongState` once the
        episode has ended. Then nothing moves.
        """
        request = pb.RobotStepRequest(cameras=_choice(cameras))
        values.write_array(request.action.array, values.numbers(action, "An action"))
        return _step(await self._link.call("Step", request, pb.RobotStep))

    async def play(self, actions: ArrayLike, *, cameras: Iterable[str] | None = None) -> Step:
        """Steps through up to 10,000 actions in one round trip, and observes after the last.

        It stops where the episode ends or the task's steps run out. One bad action refuses all.
        """
        request = pb.RobotPlayRequest(cameras=_choice(cameras))
        values.write_array(request.actions.array, values.numbers(actions, "A chunk of actions"))
        # The daemon holds each action to a deadline, so a long chunk needs none of its own.
        return _step(await self._link.call("Play", request, pb.RobotStep, timeout=None))

    async def state(self) -> RobotState:
        """The scene's truth, the return and success. For the controller only."""
        state = await self._link.call("State", pb.RobotStateRequest(), pb.RobotState)
        truth = values.read_record(state.truth)
        return RobotState(state.success, state.episode_return, state.steps, state.reason, truth)


def _choice(cameras: Iterable[str] | None) -> pb.RobotCameras | None:
    if cameras is None:
        return None
    if isinstance(cameras, str) or not isinstance(cameras, Iterable):
        raise InvalidArgument(f'cameras is a list, such as ["front"], not {cameras!r:.80}.')
    return pb.RobotCameras(names=[str(camera) for camera in cameras])


def _observation(wire: pb.RobotObservation) -> Observation:
    observation = values.read_record(wire.parts)
    for camera in sorted(wire.frames):
        observation[FRAME_PREFIX + camera] = values.read_array(wire.frames[camera])
    return observation


def _step(wire: pb.RobotStep) -> Step:
    info = values.read_record(wire.info)
    observation = _observation(wire.observation)
    return Step(observation, wire.reward, wire.terminated, wire.truncated, info, wire.steps)
