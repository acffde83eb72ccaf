"""`session.robot`."""

import dataclasses
import numbers
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from google.protobuf.message import Message

from capd.capabilities.robot import bulk, values
from capd.capabilities.robot.shelf import Collector
from capd.capabilities.robot.spaces import RobotSpec
from capd.core import json_text
from capd.core.capability import Link
from capd.core.errors import InvalidArgument
from capd.protos import robot_pb2 as pb

Observation: TypeAlias = dict[str, Any]
"""Arrays by name. A part whose space is a Tuple, Dict or Text keeps that form."""


@dataclass(frozen=True)
class Step:
    """What came of an action, or of a chunk of them."""

    observation: Observation
    reward: float
    """The sum over the actions that were applied, and the late steps before them."""
    terminated: bool
    """The episode reached an end of its own, such as success."""
    truncated: bool
    """The episode was cut short."""
    info: dict[str, Any]
    """Where they apply: `clamped` (the values really sent, by name), `success` and `reason`."""
    steps: int
    """How many actions were applied."""
    action: Any = None
    """The last of them, as it was applied: after clamping."""
    first_step: int = 0
    """How many steps the episode had taken before them."""
    late: int = 0
    """On the live clock, the steps that passed without an action just before them."""
    history: tuple["Step", ...] = ()
    """If `play` was asked for it, a `Step` for each action that was applied."""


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
    late: int = 0
    """On the live clock, how many of the steps had no action."""
    overruns: int = 0
    """On the live clock, the steps that the simulator itself began over a period late."""
    stopped: str = ""
    """Why the robot is stopped. Empty if it is not."""


class RobotClient:
    """A session's robot. `cameras` names the frames to render: all by default, none for `[]`.

    If the simulator dies, calls raise `Crashed` until the next `reset`.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._collector = Collector()
        self._ticket = 0  # of the last chunk that was sent
        self._unanswered = 0  # the same, until it is answered

    async def spec(self) -> RobotSpec:
        """The action's and the observation's shapes, names, units and bounds, and the rate."""
        spec = await self._call("Spec", pb.RobotSpecRequest(), pb.RobotSpec)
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
        return (await self.begin(seed, options, cameras=cameras)).observation

    async def begin(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        cameras: Iterable[str] | None = None,
    ) -> Step:
        """As `reset`, but it gives a `Step` of no actions, with the reset's `info`."""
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
        parsed = await self._see("Reset", request, bulk.ParsedObservation)
        observation = bulk.read_observation(parsed.message, parsed.frames)
        return Step(observation, 0.0, False, False, values.read_record(parsed.message.info), 0)

    async def observe(self, *, cameras: Iterable[str] | None = None) -> Observation:
        """What the robot senses now, even while a chunk plays."""
        request = pb.RobotObserveRequest(cameras=_choice(cameras))
        parsed = await self._see("Observe", request, bulk.ParsedObservation)
        return bulk.read_observation(parsed.message, parsed.frames)

    async def step(self, action: Any, *, cameras: Iterable[str] | None = None) -> Step:
        """Applies an action for one control period, clamped to the spec's bounds.

        Raises `InvalidArgument` for a wrong shape, NaN or infinity, and `WrongState` once the
        episode has ended. Then nothing moves.
        """
        request = pb.RobotStepRequest(cameras=_choice(cameras))
        values.write_actions(request.action, action, "An action")
        parsed = await self._see("Step", request, bulk.ParsedStep)
        return _step(parsed.message, parsed.frames)

    async def play(
        self,
        actions: Any,
        *,
        cameras: Iterable[str] | None = None,
        history: bool = False,
        frames_at: Iterable[int] = (-1,),
    ) -> Step:
        """Steps through up to 10,000 actions in one round trip, and observes after the last.

        It stops where the episode ends or the task's steps run out. One bad action refuses all.
        A chunk that is sent while another plays follows it without a gap.

        `history` adds a `Step` for each action. Frames are rendered after the actions whose
        indices are in `frames_at`, where -1 is the last one applied; any other implies `history`.
        """
        indices = _indices(frames_at)
        request = pb.RobotPlayRequest(
            cameras=_choice(cameras if indices else ()), history=bool(history), frames_at=indices
        )
        values.write_actions(request.actions, actions, "A chunk of actions")
        request.after = self._unanswered
        request.ticket = self._unanswered = self._ticket = self._ticket + 1
        try:
            parsed = await self._see("Play", request, bulk.ParsedStep)
            return _step(parsed.message, parsed.frames)
        finally:
            if self._unanswered == request.ticket:
                self._unanswered = 0

    async def state(self) -> RobotState:
        """The scene's truth, the return and success. For the controller only."""
        state = await self._call("State", pb.RobotStateRequest(), pb.RobotState)
        truth = values.read_record(state.truth)
        return RobotState(
            state.success,
            state.episode_return,
            state.steps,
            state.reason,
            truth,
            state.late,
            state.overruns,
            state.stopped,
        )

    async def stop(self, reason: str = "") -> None:
        """Holds the robot where it is, ahead of every chunk, until `clear_stop`."""
        request = pb.RobotStopRequest(reason=json_text.encodable(str(reason)))
        await self._call("Stop", request, pb.RobotStopResponse)

    async def clear_stop(self) -> None:
        """Ends a stop, and resumes nothing. For the controller only."""
        await self._call("ClearStop", pb.RobotClearStopRequest(), pb.RobotClearStopResponse)

    async def _see(self, method: str, request: Any, response: Any) -> Any:
        """A call whose answer has an observation."""
        if not self._collector.has_shelf_to_claim:
            parsed = await self._link.call(method, request, response, timeout=None)
            self._collector.note(parsed.frames)
            return parsed
        with self._collector.claim() as shelf:
            request.shelf.CopyFrom(shelf)
            parsed = await self._call(method, request, response)
            receipt = getattr(parsed.message, "observation", parsed.message).shelved
            parsed.frames |= self._collector.collect(receipt, parsed.frames)
        return parsed

    async def _call(self, method: str, request: Message, response: Any) -> Any:
        # The daemon holds the backend to `Robot(timeout=)`, so a call needs no deadline of its own.
        return await self._link.call(method, request, response, timeout=None)


def _choice(cameras: Iterable[str] | None) -> pb.RobotCameras | None:
    if cameras is None:
        return None
    if isinstance(cameras, str) or not isinstance(cameras, Iterable):
        raise InvalidArgument(f'cameras is a list, such as ["front"], not {cameras!r:.80}.')
    return pb.RobotCameras(names=[str(camera) for camera in cameras])


def _indices(frames_at: Iterable[int]) -> list[int]:
    try:
        indices = [operator.index(index) for index in frames_at]
        if all(abs(index) < 1 << 31 for index in indices):
            return indices
    except TypeError:
        pass
    raise InvalidArgument(
        f"frames_at lists indices into the chunk, such as [0, 5, -1], not {frames_at!r:.80}."
    )


def _step(wire: pb.RobotStep, frames: Mapping[str, Any]) -> Step:
    observation = bulk.read_observation(wire.observation, frames)
    history = [_step(entry, {}) for entry in wire.history[:]]
    if history:
        history[-1] = dataclasses.replace(history[-1], observation=observation)
    return Step(
        observation,
        wire.reward,
        wire.terminated,
        wire.truncated,
        values.read_record(wire.info),
        wire.steps,
        values.read(wire.action),
        wire.first_step,
        wire.late,
        tuple(history),
    )
