"""A worker process: it answers the daemon's orders for one backend at a time."""

import copy
import dataclasses
import pickle
import select
import socket
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from capd.capabilities.robot import actions, onlooker, orders, reports, values
from capd.capabilities.robot.backend import Backend
from capd.capabilities.robot.bulk import Pieces
from capd.capabilities.robot.episode import Episode, returned
from capd.capabilities.robot.history import History, fingerprint
from capd.capabilities.robot.motion import LAST, Motion
from capd.capabilities.robot.orders import DONE, NUMBER, Order
from capd.capabilities.robot.player import LivePlayer, Player
from capd.capabilities.robot.safety.limiter import Limiter
from capd.capabilities.robot.safety.limits import Safety
from capd.capabilities.robot.shelf import Shelf, Shelves
from capd.capabilities.robot.spaces import Clock, RobotSpec
from capd.core import errors, frames
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.protos import robot_pb2 as pb

_MAX_MOTIONS = 64


def answer_orders(
    make_backend: Callable[[], Backend],
    clock: Clock,
    safety: Safety | None,
    connection: socket.socket,
) -> None:
    runner: _Runner | None = None
    arrivals = select.poll()
    arrivals.register(connection, select.POLLIN)
    while True:
        crash: Pieces = []
        try:
            while runner and (idle := runner.keep_time()) is not None:
                if arrivals.poll(idle * 1000):
                    break
        except Exception as error:
            crash = _refusal(error)  # between orders, so the next one is told
        if (frame := frames.receive(connection)) is None:
            return
        order, body = frame[:1], frame[1:]
        try:
            if order == Order.BEGIN:
                runner = _Runner(make_backend(), clock, safety, *NUMBER.unpack(body))
                reply = [DONE]
            else:
                assert runner is not None
                reply = crash or _HANDLERS[order](runner, body)
            if (size := sum(map(len, reply))) > MAX_MESSAGE_BYTES:
                raise errors.LimitExceeded(
                    f"The robot's answer has {size} bytes, and the limit is "
                    f"{MAX_MESSAGE_BYTES}. Ask for fewer frames, or for a shorter history."
                )
        except Exception as error:
            reply = _refusal(error)
        if order == Order.END:
            runner = None
        frames.send(connection, *reply)


def _refusal(error: Exception) -> Pieces:
    if isinstance(error, errors.Error):
        return orders.refusal(error)
    traceback.print_exception(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return orders.refusal(
        errors.Crashed(
            f"The robot's backend raised {error!r:.500} in {place.name}, line {place.lineno}."
        )
    )


class _Runner:
    """One session. A method that is named after an order takes its body and returns its reply."""

    def __init__(
        self, backend: Backend, clock: Clock, safety: Safety | None, session_seed: int
    ) -> None:
        self._backend = returned(backend, Backend, "The function given to Robot()")
        self._clock = clock
        self._safety = safety
        self._session_seed = session_seed
        self._was_reset = False
        self._history = History() if type(backend).save is Backend.save else None
        self._player: Player | None = None
        self._shelves = Shelves()
        self._motions: dict[bytes, Motion] = {}

    def keep_time(self) -> float | None:
        return self._player.keep_time() if self._player else None

    def spec(self, body: bytes) -> Pieces:
        return orders.response([self._spec()._to_wire().SerializeToString()])

    def reset(self, body: bytes) -> Pieces:
        request = pb.RobotResetRequest.FromString(body)
        if self._player and not request.options.fields:  # which may bring other cameras
            self._wanted_cameras(request)
        seed = None if self._was_reset else self._session_seed
        if request.HasField("seed"):
            seed = request.seed
        info = self._begin_episode(seed, values.read_record(request.options))
        self._was_reset = True
        wire = pb.RobotObservation()
        reports.write_for_backend(wire.info, info, "reset()")
        return self._observation(wire, request)

    def observe(self, body: bytes) -> Pieces:
        return self._observation(pb.RobotObservation(), pb.RobotObserveRequest.FromString(body))

    def state(self, body: bytes) -> Pieces:
        episode = self._present().episode
        state = pb.RobotState(
            success=bool(episode.outcome.success),
            episode_return=episode.total_reward,
            steps=episode.steps,
            reason=episode.reason,
            late=episode.late,
            overruns=episode.overruns,
        )
        reports.write_for_backend(state.truth, self._backend.truth(), "truth()")
        return orders.response([state.SerializeToString()])

    def glance(self, body: bytes) -> Pieces:
        return [DONE, onlooker.cameras(self._player.episode) if self._player else b""]

    def save(self, body: bytes) -> Pieces:
        if self._player is None:
            return [DONE]
        if self._history:
            self._history.require_whole()
        state = fingerprint(self._backend) if self._history else self._backend.save()
        saved = state, self._history, self._was_reset, self._player.episode.save()
        return [DONE, pickle.dumps(saved)]

    def resume(self, body: bytes) -> Pieces:
        state, self._history, self._was_reset, episode = pickle.loads(body)
        if self._history:
            self._history.replay(self._backend, state)
        else:
            self._backend.load(state)
        self._seat_player().episode.load(episode)
        return [DONE]

    def step(self, body: bytes) -> Pieces:
        key, request = body[: NUMBER.size], pb.RobotStepRequest.FromString(body[NUMBER.size :])
        player = self._present()
        action = actions.checked(player.episode.spec.action, values.read(request.action))
        motion = Motion([action], self._wanted_cameras(request), shelf=self._shelf(request))
        self._keep(key, motion)
        player.queue(motion)
        return self.poll(key)

    def load(self, body: bytes) -> Pieces:
        key, request = body[: NUMBER.size], pb.RobotPlayRequest.FromString(body[NUMBER.size :])
        spec = self._present().episode.spec
        chunk = actions.checked_chunk(spec.action, values.read(request.actions))
        cameras, frames_at = self._wanted_cameras(request), set(request.frames_at or [LAST])
        for index in frames_at - {LAST}:
            if not 0 <= index < len(chunk):
                raise errors.InvalidArgument(
                    f"frames_at holds {index}, but this chunk's actions are numbered from 0 to "
                    f"{len(chunk) - 1}, and -1 is the last one applied. Nothing moved."
                )
        history = request.history or frames_at != {LAST}
        reports.require_room(spec, cameras, len(frames_at), len(chunk) if history else 1)
        self._keep(key, Motion(chunk, cameras, frames_at, history, self._shelf(request)))
        return [DONE, NUMBER.pack(len(chunk))]

    def play(self, body: bytes) -> Pieces:
        key = body[: NUMBER.size]
        motion = self._motion(key)
        if motion.result is None:
            (motion.allowed,) = NUMBER.unpack_from(body, NUMBER.size)
            self._present().queue(motion)
        return self.poll(key)

    def poll(self, key: bytes) -> Pieces:
        motion = self._motion(key)
        seconds = self._present().attend(motion) if motion.result is None else 0
        if motion.result is None:
            return orders.wait(seconds)
        del self._motions[key]
        if isinstance(motion.result, errors.Error):
            raise motion.result
        return motion.result

    def drop(self, key: bytes) -> Pieces:
        if motion := self._motions.pop(key, None):
            self._present().drop(motion)
        return [DONE]

    def halt(self, reason: bytes) -> Pieces:
        if self._player:
            self._player.halt(reason.decode())
        return [DONE]

    def end(self, body: bytes) -> Pieces:
        self._shelves.close()
        self._backend.close()
        return [DONE]

    def _spec(self) -> RobotSpec:
        if self._player:
            return self._player.episode.spec
        spec = returned(self._backend.spec(), RobotSpec, "A backend's spec()")
        return dataclasses.replace(spec, clock="live") if self._clock == "live" else spec

    def _begin_episode(self, seed: int | None, options: dict[str, Any]) -> Mapping[str, Any]:
        info = self._backend.reset(seed, copy.deepcopy(options))
        if self._history:
            self._history.note_reset(seed, options)
        for motion in self._motions.values():
            if motion.result is None:
                motion.result = _overtaken()
        self._seat_player()
        return info or {}

    def _seat_player(self) -> Player:
        self._player = None
        spec = self._spec()
        limit = Limiter(self._safety, self._backend, spec) if self._safety else None
        episode = Episode(self._backend, spec, limit, self._history)
        rate = spec.control_hz if spec.clock == "live" else None
        own = self._backend._player(episode)
        self._player = own or (LivePlayer(episode, rate) if rate else Player(episode))
        return self._player

    def _present(self) -> Player:
        if self._player is None:
            self._begin_episode(self._session_seed, {})
        assert self._player is not None
        return self._player

    def _keep(self, key: bytes, motion: Motion) -> None:
        self._present().admit()
        if len(self._motions) >= _MAX_MOTIONS:
            raise errors.LimitExceeded(
                f"{_MAX_MOTIONS} calls are already waiting to move this robot. Await them first."
            )
        self._motions[key] = motion

    def _motion(self, key: bytes) -> Motion:
        if key not in self._motions:  # it went with a worker that crashed
            raise _overtaken()
        return self._motions[key]

    def _observation(self, wire: pb.RobotObservation, request: Any) -> Pieces:
        cameras, shelf = self._wanted_cameras(request), self._shelf(request)
        rendered = reports.observe(wire, self._present().episode, cameras, shelf)
        rest = wire.SerializeToString()
        return orders.response([rest, *rendered], rest if rendered else b"")

    def _shelf(self, request: Any) -> Shelf | None:
        return self._shelves.for_call(request.shelf) if request.HasField("shelf") else None

    def _wanted_cameras(self, request: Any) -> Sequence[str]:
        cameras = self._present().episode.cameras
        if not request.HasField("cameras"):
            return cameras
        for camera in request.cameras.names:
            if camera not in cameras:
                raise errors.unknown("camera", camera, cameras)
        return list(dict.fromkeys(request.cameras.names))


_HANDLERS: dict[bytes, Callable[[_Runner, bytes], Pieces]] = {
    order.value: getattr(_Runner, order.name.lower()) for order in Order if order != Order.BEGIN
}


def _overtaken() -> errors.Error:
    return errors.WrongState("The robot was reset before these actions were through.")
