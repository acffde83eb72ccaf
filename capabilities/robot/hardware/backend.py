"""A session's physical arm, in its worker. Every goal is only a request to the driver."""

import dataclasses
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capd.capabilities.robot import actions
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.emulator.side import Table
from capd.capabilities.robot.episode import Episode
from capd.capabilities.robot.hardware.channel import Line, Message
from capd.capabilities.robot.hardware.places import driver_gone, private_address
from capd.capabilities.robot.hardware.player import CutShort, DrivenPlayer
from capd.capabilities.robot.hardware.settings import ArmSettings
from capd.capabilities.robot.spaces import FRAME_PREFIX, Box, RobotSpec
from capd.core import errors

if TYPE_CHECKING:
    from capd.capabilities.robot.hardware.cameras import Feed

_AGE_PREFIX = "image_age."
_UNITS = {"temperature": "degC", "load": "share of full torque", "voltage": "V"}
_SECONDS = {"steer": 5.0, "travel": 50.0}


class ArmBackend(Backend):
    def __init__(self, settings: ArmSettings) -> None:
        self._settings = settings
        self._line = Line([private_address(settings.key)], driver_gone())
        self._status = status = self._ask("status")
        self._joints = Box((len(status["joints"]["names"]),), "float64", **status["joints"])
        self._scene_cameras = settings.scene_cameras if status["emulated"] else {}
        self._table = Table(status["port"], self._scene_cameras) if status["emulated"] else None
        self._feeds: dict[str, Feed] = {}
        self._frames: dict[str, NDArray[Any]] = {}
        self._engaged = False
        self._stops: int = status["stops"]
        self._sensed: tuple[Message, float] = (status, 0.0)  # what came with the last goal

    def spec(self) -> RobotSpec:
        joints, status = self._joints, self._status
        units = {"joints": joints.units, **_UNITS}
        parts = {
            name: Box(joints.shape, "float64", names=joints.names, units=units[name])
            for name in units
            if name in status["parts"]
        }
        if "tip" in status["parts"]:
            parts["tip"] = Box((3,), "float64", names=("x", "y", "z"), units="m")
        usb = {name: (c.width, c.height) for name, c in self._settings.usb_cameras.items()}
        for camera, (width, height) in {**self._scene_cameras, **usb}.items():
            parts[FRAME_PREFIX + camera] = Box((height, width, 3), "uint8")
            parts[_AGE_PREFIX + camera] = Box((), "float64", low=0, units="s")
        return RobotSpec(
            name=status["name"],
            action=joints,
            observation=parts,
            control_hz=status["control_hz"],
            clock="live",
        )

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        """An episode that begins by itself has no "home" option. It moves nothing."""
        scene = {name: value for name, value in options.items() if name != "home"}
        if scene and not self._table:
            raise errors.Unsupported(
                f"A real arm's reset takes the option 'home', and not {next(iter(scene))!r:.40}. "
                "A person sets its scene: await s.operator.prepare(...)."
            )
        home = options.get("home", False)
        if not isinstance(home, bool):
            home = actions.checked(self._joints, home, "The option home")
        self._engage()
        stops = self.require_unstopped() if "home" in options else self._stops
        start = self._table.clear(seed, scene) if self._table else None
        try:
            if (pose := start if home is True else home) is not None and pose is not False:
                state = self._move("travel", pose, stops)
                if state.get("refused"):
                    cut = self._cut(state)
                    raise cut.error or errors.WrongState(f"The reset was cut short, as {cut}.")
        finally:
            if self._table:
                self._table.set()

    def step(self, action: NDArray[Any]) -> Outcome:
        state = self._move("steer", action, self._stops)
        if state.get("refused"):
            self._stops = state["stops"]
            raise self._cut(state)
        return dataclasses.replace(self._outcome(), applied=np.array(state["sent"]))

    def idle(self) -> Outcome:
        """A period in which no action came. Nothing is sent."""
        self._check_cameras()
        return self._outcome()

    def new_stop(self) -> CutShort | None:
        """Reports each stop once, though it may have been cleared since."""
        state = self._ask("state")
        known, self._stops = self._stops, state["stops"]
        return None if known == self._stops else self._cut(state)

    def require_unstopped(self) -> int:
        """Gives the count of stops so far, which an order to move must quote."""
        state = self._ask("state")
        if stop := state["stopped"]:
            raise (errors.Unavailable if stop["fault"] else errors.WrongState)(stop["message"])
        return int(state["stops"])

    def observe(self) -> dict[str, Any]:
        state, when = self._sensed
        if time.monotonic() - when > 0.5 / self._status["control_hz"]:
            state = self._ask("look")
        if state["lost"]:
            raise errors.Unavailable(state["lost"])
        ages = self._take_frames()
        return dict(state["parts"]) | {_AGE_PREFIX + name: age for name, age in ages.items()}

    def render(self, camera: str) -> NDArray[Any]:
        if camera in self._feeds:
            return self._feeds[camera].as_rgb(self._frames[camera])
        assert self._table is not None
        return self._table.draw(camera)

    def truth(self) -> Mapping[str, Any]:
        return self._table.truth() if self._table else {}

    def close(self) -> None:
        for part in (self._line, self._table, *self._feeds.values()):
            if part:
                part.close()

    def _player(self, episode: Episode) -> DrivenPlayer:
        return DrivenPlayer(episode, self, self._settings.safety.watchdog)

    def _engage(self) -> None:
        if self._engaged:
            return
        for name, camera in self._settings.usb_cameras.items():
            from capd.capabilities.robot.hardware.cameras import Feed

            if name not in self._feeds:
                self._feeds[name] = Feed(name, camera)
        self._ask("engage")
        self._engaged = True

    def _move(self, order: str, target: ArrayLike, stops: int) -> Message:
        self._check_cameras()
        target = np.clip(target, self._joints.low, self._joints.high)
        state = self._ask(order, target=target, stops=stops, seconds=_SECONDS[order])
        self._sensed = state, time.monotonic() if state["fresh"] else 0.0
        return state

    def _cut(self, state: Message) -> CutShort:
        self._sensed = state, 0.0
        if not (stop := state["stopped"]):
            return CutShort(state["barred"] or "the robot was stopped")
        # An error that is not a refusal keeps the episode out of every mean.
        error = errors.Unavailable(stop["message"]) if stop["fault"] else None
        return CutShort(f"the robot was stopped: {stop['reason']}", error)

    def _outcome(self) -> Outcome:
        return self._table.outcome() if self._table else Outcome()

    def _take_frames(self) -> dict[str, float]:
        """Keeps each camera's newest frame for `render`, and gives its age."""
        ages = {}
        if self._table and self._scene_cameras:
            ages = dict.fromkeys(self._scene_cameras, self._table.frame_age())
        for name, feed in self._feeds.items():
            self._frames[name], ages[name] = feed.newest()
        return ages

    def _check_cameras(self) -> None:
        for name, age in self._take_frames().items():
            if age > self._settings.safety.max_frame_age:
                reason = f"the camera {name!r} is stale, with no frame for {age:.1f} s"
                self._ask("stop", reason=reason, fault=True)

    def _ask(self, order: str, **arguments: Any) -> Message:
        return self._line.ask(order, key=self._settings.key, **arguments)
