"""A backend for any Gymnasium environment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot import spaces
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.gym.process import DriverProcess
from capd.capabilities.robot.spaces import BARE_PART, DEPTH_PREFIX, FRAME_PREFIX, RobotSpec
from capd.core import errors

RENDER_CAMERA = "render"

_warm: list[DriverProcess] = []  # a worker serves one capability, so this holds one at most


@dataclass(frozen=True)
class Settings:
    """The arguments of `Robot.gym`."""

    target: str | Callable[..., Any]
    kwargs: Mapping[str, Any]
    python: str | None
    control_hz: float | None
    hold: Any


class GymBackend(Backend):
    _keeps_floats = True  # so that a trajectory is the one that the environment gives directly
    _seeds: np.random.Generator

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process = _warm.pop() if _warm else DriverProcess(settings.target, settings.python)
        self._description: dict[str, Any] = {}
        self._spec: RobotSpec | None = None
        self._made_with: str | None = None  # the `env_kwargs` of an environment that can go on
        self._parts: Mapping[str, Any] | None = None

    def spec(self) -> RobotSpec:
        if not self._description:
            self._open({})
        if self._spec is None:
            self._spec = self._read_spec()
        return self._spec

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> Mapping[str, Any]:
        options = dict(options)
        kwargs, state = options.pop("env_kwargs", {}), options.pop("initial_state", None)
        if not isinstance(kwargs, Mapping):
            raise errors.InvalidArgument(
                f'env_kwargs is a dict, such as {{"g": 9.81}}, not {kwargs!r:.80}.'
            )
        replaced = False
        if self._made_with != _exactly(kwargs):
            replaced = self._parts is not None
            if seed is None and replaced:  # a new environment has no stream yet
                seed = int(self._seeds.integers(1 << 31))
            self._open(kwargs)
        try:
            observation, info = self._process.ask("reset", seed, options, state)
        except errors.InvalidArgument as error:
            if replaced:  # so the present episode cannot go on
                raise errors.Crashed(str(error)) from None
            raise
        if seed is not None:
            self._seeds = np.random.default_rng(seed)
        self._success: bool | None = None
        self._take(observation, info)
        return self._info

    def step(self, action: Any) -> Outcome:
        observation, reward, terminated, truncated, info = self._process.ask("step", action)
        self._take(observation, info)
        for key in ("success", "is_success"):
            if key in self._info:
                self._success = bool(self._success or np.all(self._info[key]))
        return Outcome(
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            success=self._success,
            info=self._info,
        )

    def observe(self) -> Mapping[str, Any]:
        parts, cameras = self._parts or {}, self.spec().cameras
        drawn = {prefix + camera for camera in cameras for prefix in (FRAME_PREFIX, DEPTH_PREFIX)}
        return {name: value for name, value in parts.items() if name not in drawn}

    def render(self, camera: str) -> NDArray[Any]:
        frame = (self._parts or {}).get(FRAME_PREFIX + camera)
        return np.asarray(self._process.ask("render") if frame is None else frame)

    def depth(self, camera: str) -> NDArray[Any]:
        return np.asarray((self._parts or {})[DEPTH_PREFIX + camera])

    def hold(self, last: Any) -> Any:
        return last if self._settings.hold is None else self._settings.hold

    def truth(self) -> Mapping[str, Any]:
        return {"info": self._info}

    def close(self) -> None:
        self._process.ask("close")
        _warm.append(self._process)

    def _open(self, kwargs: Mapping[str, Any]) -> None:
        try:
            self._description = self._process.ask("open", {**self._settings.kwargs, **kwargs})
        except errors.InvalidArgument as error:
            if kwargs:
                raise
            # The caller gave none of them. It may be an agent, which would be graded for this.
            raise errors.BadEnvironment(f"{error}. Check the arguments of Robot.gym.") from None
        self._made_with, self._spec = _exactly(kwargs), None

    def _take(self, observation: Any, info: Any) -> None:
        is_dict = self._description["observation"][0] == "Dict"
        self._parts = observation if is_dict else {BARE_PART: observation}
        self._info: Mapping[str, Any] = info if isinstance(info, Mapping) else {"info": info}

    def _read_spec(self) -> RobotSpec:
        description = self._description
        observed = _space(description["observation"])
        parts = (
            dict(observed.spaces) if isinstance(observed, spaces.Dict) else {BARE_PART: observed}
        )
        if description["renders"]:
            if self._parts is None:  # only a frame tells its size, and only after a reset
                self._process.ask("reset", 0, {}, None)
                self._made_with = None
            frame = self._process.ask("render")
            parts[FRAME_PREFIX + RENDER_CAMERA] = spaces.Box(frame.shape, frame.dtype)
        return RobotSpec(
            name=description["name"],
            action=_space(description["action"]),
            observation=parts,
            control_hz=self._settings.control_hz or description["rate"] or None,
            bare=not isinstance(observed, spaces.Dict),
        )


def _exactly(kwargs: Mapping[str, Any]) -> str:
    """Text that is the same only for the same arguments."""
    with np.printoptions(threshold=1 << 62, floatmode="unique"):
        return repr(dict(kwargs))


def _space(description: Any) -> spaces.Space:
    match description:
        case "Box", shape, dtype, low, high:
            return spaces.Box(shape, dtype, low=low, high=high)
        case "Dict", members:
            return spaces.Dict({key: _space(member) for key, member in members.items()})
        case "Tuple", members:
            return spaces.Tuple(tuple(map(_space, members)))
        case "OneOf", members:
            return spaces.OneOf(tuple(map(_space, members)))
        case "Sequence", member, stack:
            return spaces.Sequence(_space(member), stack)
        case "Graph", node, edge:
            return spaces.Graph(_space(node), _space(edge) if edge else None)
    kind, *arguments = description
    space: spaces.Space = getattr(spaces, kind)(*arguments)
    return space
