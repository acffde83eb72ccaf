"""The SO-101's scenes in this process, with no daemon: what `gymnasium.make` gives."""

from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np

from capd.capabilities.robot import Robot, actions, choices, gl
from capd.capabilities.robot.episode import Episode
from capd.capabilities.robot.spaces import DEPTH_PREFIX, FRAME_PREFIX
from capd.core import errors
from capd.gym import spaces

_SHOWN = "front"
_OBJECTS = ("cube", "block", "bar", "target")


class SceneEnv(gymnasium.Env[dict[str, Any], Any]):
    """It takes the arguments of `Robot.sim("so101")`, and moves and draws exactly as that does.

    With no cameras, the observation holds the objects' positions instead.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(
        self,
        scene: str,
        *,
        cameras: Iterable[str] | Mapping[str, tuple[int, int]] = choices.SO101_CAMERAS,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        self.render_mode = spaces.check_render_mode(render_mode)
        sizes = choices.frame_sizes(cameras)
        spare = {_SHOWN: choices.FRAME_SIZE} if render_mode and _SHOWN not in sizes else {}
        self._backend = Robot.sim(
            "so101", scene=scene, cameras=sizes | spare, **settings
        )._backend()
        spec = self._backend.spec()
        self._cameras = [camera for camera in spec.cameras if camera not in spare]
        self.metadata = self.metadata | {"render_fps": spec.control_hz}
        self.action_space = spaces.converted(spec.action)
        parts: Any = spaces.observed(spec, self._cameras)
        self._backend.reset(0, {})
        self._objects = [] if sizes else [n for n in _OBJECTS if n in self._backend.truth()]
        for name in self._objects:
            parts[name] = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)
        self.observation_space, self._parts = parts, set(parts)
        self._episode = Episode(self._backend, spec)
        self._seeded = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if options and "scene" in options:
            raise errors.InvalidArgument("An id stands for one scene. Make the other one's id.")
        super().reset(seed=seed)
        if seed is None and not self._seeded:
            seed = int(self.np_random.integers(1 << 63))
        self._backend.reset(seed, options or {})
        self._seeded = True
        self._episode = Episode(self._backend, self._episode.spec)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        episode = self._episode
        episode.require_running()
        clamped = episode.apply(actions.checked(episode.spec.action, action))
        outcome = episode.outcome
        info = outcome._notes(clamped)
        return self._observation(), outcome.reward, outcome.terminated, outcome.truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        with gl.borrowed():
            return self._backend.render(_SHOWN).copy()

    def _observation(self) -> dict[str, Any]:
        backend = self._backend
        sensed = backend.truth() if self._objects else backend.observe()
        parts = {name: np.array(value) for name, value in sensed.items() if name in self._parts}
        for camera in self._cameras:
            with gl.borrowed():
                parts[FRAME_PREFIX + camera] = backend.render(camera).copy()
                if DEPTH_PREFIX + camera in self._parts:
                    parts[DEPTH_PREFIX + camera] = backend.depth(camera)
        return parts
