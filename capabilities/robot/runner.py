"""A worker process: it keeps the rules of an episode around one backend at a time."""

import dataclasses
import math
import socket
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot import actions, orders, values
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.orders import NUMBER, Order
from capd.capabilities.robot.spaces import RobotSpec
from capd.core import errors, frames
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.protos import robot_pb2 as pb

_STRETCH_SECONDS = 0.02
_T = TypeVar("_T")


def answer_orders(make_backend: Callable[[], Backend], connection: socket.socket) -> None:
    runner: _Runner
    while (frame := frames.receive(connection)) is not None:
        order, body = frame[:1], frame[1:]
        try:
            if order == Order.BEGIN:
                runner = _Runner(make_backend(), *NUMBER.unpack(body))
                reply = orders.DONE
            else:
                reply = orders.DONE + _HANDLERS[order](runner, body)
            if len(reply) > MAX_MESSAGE_BYTES:
                raise errors.LimitExceeded(
                    f"The robot's answer has {len(reply)} bytes, and the limit is "
                    f"{MAX_MESSAGE_BYTES}. Ask for fewer or smaller frames."
                )
        except errors.Error as error:
            reply = orders.refusal(error)
        except Exception as error:
            traceback.print_exc()
            place = traceback.extract_tb(error.__traceback__)[-1]
            reply = orders.refusal(
                errors.Crashed(
                    f"The robot's backend raised {error!r:.500} in {place.name}, "
                    f"line {place.lineno}."
                )
            )
        frames.send(connection, reply)


@dataclasses.dataclass
class _Episode:
    steps: int = 0
    total_reward: float = 0.0
    success: bool = False
    reason: str = ""  # set when it ends


@dataclasses.dataclass
class _Motion:
    """The actions of one call, and what has come of them so far."""

    actions: NDArray[Any]
    cameras: Sequence[str]
    played: int = 0
    reward: float = 0.0
    clamped: dict[str, Any] = dataclasses.field(default_factory=dict)


class _Runner:
    """One session. Each public method takes an order's body and returns its answer."""

    _motion: _Motion

    def __init__(self, backend: Backend, session_seed: int) -> None:
        self._backend = _returned(backend, Backend, "The function given to Robot()")
        self._spec = _returned(backend.spec(), RobotSpec, "A backend's spec()")
        self._cameras = self._spec.cameras
        self._session_seed = session_seed
        self._was_reset = False
        self._episode: _Episode | None = None

    def spec(self, body: bytes) -> bytes:
        return self._spec._to_wire().SerializeToString()

    def reset(self, body: bytes) -> bytes:
        request = pb.RobotResetRequest.FromString(body)
        cameras = self._wanted_cameras(request)
        seed = None if self._was_reset else self._session_seed
        if request.HasField("seed"):
            seed = request.seed
        self._backend.reset(seed, values.read_record(request.options))
        self._was_reset = True
        self._episode = _Episode()
        return self._observation(pb.RobotObservation(), cameras).SerializeToString()

    def observe(self, body: bytes) -> bytes:
        cameras = self._wanted_cameras(pb.RobotObserveRequest.FromString(body))
        self._present_episode()
        return self._observation(pb.RobotObservation(), cameras).SerializeToString()

    def step(self, body: bytes) -> bytes:
        request = pb.RobotStepRequest.FromString(body)
        action = values.numbers(values.read(request.action), "An action")
        actions.check_action(self._spec.action, action)
        motion = _Motion(action[np.newaxis], self._wanted_cameras(request))
        return self._report(motion, self._advance(self._running_episode(), motion))

    def load(self, body: bytes) -> bytes:
        request = pb.RobotPlayRequest.FromString(body)
        chunk = values.numbers(values.read(request.actions), "A chunk of actions")
        actions.check_chunk(self._spec.action, chunk)
        self._motion = _Motion(chunk, self._wanted_cameras(request))
        self._running_episode()
        return NUMBER.pack(len(chunk))

    def play(self, body: bytes) -> bytes:
        (allowed,) = NUMBER.unpack(body)
        episode, motion = self._running_episode(), self._motion
        pause_at = time.monotonic() + _STRETCH_SECONDS
        while time.monotonic() < pause_at:
            outcome = self._advance(episode, motion)
            if episode.reason or motion.played == len(motion.actions):
                return self._report(motion, outcome)
            if motion.played == allowed:
                reason = f"the task's max_steps ran out after {allowed} of these actions"
                return self._report(
                    motion, dataclasses.replace(outcome, truncated=True, reason=reason)
                )
        return b""

    def state(self, body: bytes) -> bytes:
        episode = self._present_episode()
        state = pb.RobotState(
            success=episode.success,
            episode_return=episode.total_reward,
            steps=episode.steps,
            reason=episode.reason,
        )
        _write_for_backend(state.truth, self._backend.truth(), "truth()")
        return state.SerializeToString()

    def end(self, body: bytes) -> bytes:
        self._backend.close()
        del self._backend
        return b""

    def _present_episode(self) -> _Episode:
        if self._episode is None:
            self._backend.reset(self._session_seed, {})
            self._episode = _Episode()
        return self._episode

    def _running_episode(self) -> _Episode:
        episode = self._present_episode()
        if episode.reason:
            raise errors.WrongState(
                f"The episode ended at step {episode.steps}: {episode.reason}. "
                "The robot takes no action until it is reset."
            )
        return episode

    def _advance(self, episode: _Episode, motion: _Motion) -> Outcome:
        action, clamped = actions.clamp(self._spec.action, motion.actions[motion.played, ...])
        outcome = _returned(self._backend.step(action), Outcome, "A backend's step()")
        reward = float(outcome.reward)
        if not math.isfinite(episode.total_reward + reward):
            outcome = Outcome(truncated=True, reason=f"the backend gave the reward {reward}")
            reward = 0.0
        motion.played += 1
        motion.reward += reward
        motion.clamped.update(clamped)
        episode.steps += 1
        episode.total_reward += reward
        episode.success = bool(outcome.success)
        if outcome.terminated or outcome.truncated:
            episode.reason = outcome.reason or ("terminated" if outcome.terminated else "truncated")
        return outcome

    def _report(self, motion: _Motion, last: Outcome) -> bytes:
        step = pb.RobotStep(
            reward=motion.reward,
            terminated=bool(last.terminated),
            truncated=bool(last.truncated),
            steps=motion.played,
        )
        info = dict(last.info)
        if motion.clamped:
            info["clamped"] = motion.clamped
        if last.success is not None:
            info["success"] = bool(last.success)
        if last.reason:
            info["reason"] = last.reason
        _write_for_backend(step.info, info, "step()")
        self._observation(step.observation, motion.cameras)
        return step.SerializeToString()

    def _observation(
        self, wire: pb.RobotObservation, cameras: Sequence[str]
    ) -> pb.RobotObservation:
        parts = self._backend.observe()
        _write_for_backend(
            wire.parts, {name: np.asarray(parts[name]) for name in parts}, "observe()"
        )
        for camera in cameras:
            values.write_array(wire.frames[camera], self._backend.render(camera))
        return wire

    def _wanted_cameras(self, request: Any) -> Sequence[str]:
        if not request.HasField("cameras"):
            return self._cameras
        for camera in request.cameras.names:
            if camera not in self._cameras:
                raise errors.unknown("camera", camera, self._cameras)
        return list(dict.fromkeys(request.cameras.names))


_HANDLERS: dict[bytes, Callable[[_Runner, bytes], bytes]] = {
    order.value: getattr(_Runner, order.name.lower()) for order in Order if order != Order.BEGIN
}


def _returned(value: _T, kind: type, source: str) -> _T:
    if not isinstance(value, kind):
        raise errors.Crashed(
            f"{source} must return a capd.capabilities.robot.{kind.__name__}, not {value!r:.80}."
        )
    return value


def _write_for_backend(wire: pb.RobotRecord, record: Mapping[str, Any], method: str) -> None:
    """Data that cannot be sent is the backend's fault, and must not read as the caller's."""
    try:
        values.write_record(wire, record)
    except errors.InvalidArgument as error:
        raise errors.Crashed(f"What the backend's {method} gave cannot be sent. {error}") from None
