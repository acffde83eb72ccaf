"""The control loop, and the orders that it takes between its ticks."""

import contextlib
import dataclasses
import hmac
import os
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from capd.capabilities.robot import actions
from capd.capabilities.robot.hardware import channel
from capd.capabilities.robot.hardware.channel import Message, Request
from capd.capabilities.robot.hardware.pilot import Pilot, Stop
from capd.capabilities.robot.hardware.places import private_address, public_addresses
from capd.capabilities.robot.hardware.priority import be_punctual
from capd.capabilities.robot.hardware.travel import Travel
from capd.capabilities.robot.safety.limits import stopped_error
from capd.capabilities.robot.spaces import Floats
from capd.core import errors

_PARK_SECONDS = 8.0
_ANYONES_ORDERS = ("stop", "status")
_OWNERS_ORDERS = ("clear",)
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Driver:
    """Any local user may stop the arm, and its own user may clear that. Motion needs `key`."""

    def __init__(self, pilot: Pilot, port: str, key: str, facts: Message) -> None:
        """`facts` are added to its status."""
        self._pilot = pilot
        self._facts = facts
        self._port = port
        self._key = key
        self._period = 1 / pilot.device.control_hz
        self._desk = channel.Desk()
        for where in (private_address(key), *public_addresses(port)):
            self._desk.listen(where)
        self._due = time.monotonic()
        self._ticks = self._late_ticks = 0
        self._barred = "no session has the arm"  # why no goal is taken, if none is
        self._mover: Request | None = None
        self._travel: Travel | None = None
        self._lookers: list[Request] = []
        self._signal: int | None = None
        self._shutdown: Request | None = None
        self._real_time = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Takes over this process. However the block ends, the arm holds and the port is freed."""
        for number in (signal.SIGUSR1, *_ENDING_SIGNALS):
            signal.signal(number, lambda number, frame: setattr(self, "_signal", number))
        self._real_time = be_punctual()
        try:
            yield
        finally:
            try:
                self._pilot.hold(keep_grip=True)
            finally:
                self._pilot.device.close()
                self._desk.close()

    def serve(self, park: Floats | None, release: bool) -> None:
        """Keeps the loop going until it is told to shut down, or a signal ends it."""
        while not self._shutdown and self._signal not in _ENDING_SIGNALS:
            self._await_tick()
            self._tick()
        if self._shutdown:
            self._shutdown.answer(_attempt(lambda: self._shut_down(park, release)))

    def go_to(self, travel: Travel, seconds: float) -> None:
        """Keeps the loop going until the arm is there. Raises if it is not."""
        pilot, give_up = self._pilot, time.monotonic() + seconds
        stops = pilot.stops
        while time.monotonic() < give_up:
            self._await_tick()
            if pilot.stopped or pilot.stops != stops:
                reason = pilot.stopped.reason if pilot.stopped else "someone asked for it"
                raise errors.WrongState(f"The arm was stopped: {reason}.")
            if pilot.fresh and travel.advance():
                return
            pilot.sense()
        pilot.hold(keep_grip=True)
        raise errors.Timeout(f"The arm was not there after {seconds:g} s.")

    def _await_tick(self) -> None:
        while True:
            for request in self._desk.requests(self._due - time.monotonic()):
                if (result := _attempt(self._take, request)) is not None:
                    request.answer(result)
            if self._signal:
                self._pilot.stop(Stop(f"its driver got {signal.Signals(self._signal).name}"))
                if self._signal not in _ENDING_SIGNALS:
                    self._signal = None
            if (late := time.monotonic() - self._due) >= 0:
                break
        self._ticks += 1
        self._late_ticks += late > self._period / 4
        # Missed ticks are not made up for, since two goals in a row would be a faster motion.
        self._due += self._period + (late if late > self._period / 4 else 0)

    def _tick(self) -> None:
        pilot, mover = self._pilot, self._mover
        result = _attempt(self._move, mover) if mover else None
        pilot.sense()
        if mover and result is not None:
            self._mover = self._travel = None
            mover.answer(result if isinstance(result, errors.Error) else self._state() | result)
        if pilot.fresh or pilot.lost:
            while self._lookers:
                self._lookers.pop().answer(self._state())

    def _move(self, mover: Request) -> Message | None:
        """None while the order has not come to its end."""
        pilot = self._pilot
        if mover.abandoned:
            pilot.hold(keep_grip=True)
            return {}
        if self._barred or pilot.stopped or mover.arguments["stops"] != pilot.stops:
            return {"refused": True}
        if not pilot.fresh:
            return None
        if self._travel:
            return {} if self._travel.advance() else None
        return {"sent": pilot.steer(np.array(mover.arguments["target"], float))}

    def _take(self, request: Request) -> Message | None:
        """None for an order that is answered later."""
        pilot, order, given = self._pilot, request.order, request.arguments
        keyed = hmac.compare_digest(ascii(given.get("key")), ascii(self._key))
        owned = order in _OWNERS_ORDERS and channel.is_trusted(request.connection)
        if not (keyed or owned or order in _ANYONES_ORDERS):
            raise errors.PermissionDenied("Only the user who runs the arm's daemon may do that.")
        match order:
            case "stop":
                pilot.stop(Stop(f"{given.get('reason')!s:.300}", keyed and "fault" in given))
            case "clear":
                pilot.clear()
            case "status":
                return self._status()
            case "engage":
                pilot.engage()
            case "hand_over":
                if pilot.stopped:  # it stays, and is not the new session's doing
                    pilot.stopped = dataclasses.replace(pilot.stopped, fault=True)
            case "allow":
                self._barred = ""
            case "bar":
                self._barred = given["reason"]
                pilot.hold(keep_grip=given["keep_grip"])
            case "look":
                self._lookers.append(request)
                return None
            case "steer" | "travel":
                self._queue(request)
                return None
            case "shut_down":
                self._barred, self._shutdown = "the daemon is shutting down", request
                return None
        return self._state()

    def _queue(self, request: Request) -> None:
        pilot, target = self._pilot, np.array(request.arguments["target"], float)
        actions.checked(pilot.guard.space, target)
        if self._mover:
            self._mover.answer(self._state() | {"refused": True})
        self._mover = request
        self._travel = Travel(pilot, target, pilot.guard) if request.order == "travel" else None

    def _shut_down(self, park: Floats | None, release: bool) -> Message:
        pilot = self._pilot
        if pilot.goal is None:  # nothing was ever written, so nothing is to be undone
            return {}
        if park is None and release:
            park = pilot.found_limp_at
        try:
            if park is not None:
                pose = np.where(pilot.grips, pilot.goal, park)
                travel = Travel(pilot, pose, pilot.guard.reaching(pose))
                if not (pilot.stopped and pilot.fresh and travel.is_near):
                    self.go_to(travel, _PARK_SECONDS)
            elif release:
                raise errors.WrongState("It was found with its torque on, and has no park= pose.")
        except errors.Error as error:
            pilot.sense()
            # A fall is the lesser harm only beside a servo that is burning out.
            if not (release and (symptom := pilot.vitals.distress(pilot.reading))):
                raise errors.WrongState(
                    f"The arm was not parked, so it keeps its torque. {error} Hold it, and run: "
                    f"capd robot release {self._port}"
                ) from None
            self._release()
            raise errors.WrongState(f"The arm was let go unparked, as {symptom.text}.") from None
        if release:
            self._release()
        return {}

    def _release(self) -> None:
        self._pilot.goal = None  # a goal that came now would turn the torque on again
        self._pilot.device.power_off()

    def _state(self) -> Message:
        state: Message = {**self._pilot.state(), "barred": self._barred, "port": self._port}
        if stop := state["stopped"]:
            remedy = f", or someone runs: capd robot clear {self._port}"
            stop["message"] = str(stopped_error(stop["reason"], remedy))
        return state

    def _status(self) -> Message:
        return {
            **self._facts,
            **self._pilot.description(),
            **self._state(),
            "pid": os.getpid(),
            "ticks": self._ticks,
            "late_ticks": self._late_ticks,
            "real_time": self._real_time,
        }


def _attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    """What `work` gives, or the capd error that it raises."""
    try:
        return work(*arguments)
    except errors.Error as error:
        return error
