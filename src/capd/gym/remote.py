"""A robot in a daemon, as a Gymnasium environment."""

import inspect
from collections.abc import Iterable
from typing import Any

import gymnasium
from numpy.typing import NDArray

from capd.capabilities.robot.gym.backend import RENDER_CAMERA
from capd.capabilities.robot.gym.driver import native
from capd.capabilities.robot.spaces import BARE_PART, FRAME_PREFIX, RobotSpec
from capd.core import errors
from capd.gym import spaces


class RobotEnv(gymnasium.Env[Any, Any]):
    """`robot` is that of a `capd.sync` session, which stays the caller's to close.

    Observations hold the frames of `cameras`: by default all, but for a Gymnasium environment's
    own rendering. `render()` gives that or else the first camera's.
    """

    _had_options: bool

    def __init__(
        self, robot: Any, *, cameras: Iterable[str] | None = None, render_mode: str | None = None
    ) -> None:
        if not hasattr(robot, "begin") or inspect.iscoroutinefunction(robot.begin):
            raise errors.InvalidArgument(
                "RobotEnv takes the robot of a session from capd.sync, as Gymnasium's calls "
                "block: RobotEnv(capd.sync.connect(url).session().robot)."
            )
        self._robot = robot
        spec: RobotSpec = robot.spec()
        own = [camera for camera in spec.cameras if camera != RENDER_CAMERA]
        self._cameras = own if cameras is None else list(cameras)
        self._shown = RENDER_CAMERA if RENDER_CAMERA in spec.cameras else next(iter(own), None)
        self.render_mode = spaces.check_render_mode(render_mode)
        if render_mode and self._shown is None:
            raise errors.InvalidArgument(
                "This robot has no camera to render. A Gymnasium environment gets one from "
                'Robot.gym(..., render_mode="rgb_array").'
            )
        self.metadata = {
            "render_modes": ["rgb_array"] if spec.cameras else [],
            "render_fps": spec.control_hz,
        }
        self._adopt(spec)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        first = self._robot.begin(seed, options, cameras=self._cameras)
        if options or self._had_options:  # they can choose another scene, for one episode
            if (spec := self._robot.spec()) != self._spec:
                self._adopt(spec)
            self._had_options = bool(options)
        return self._observation(first.observation), first.info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._robot.step(action, cameras=self._cameras)
        observation = self._observation(step.observation)
        return observation, step.reward, step.terminated, step.truncated, step.info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame: NDArray[Any] = self._robot.observe(cameras=[self._shown])[
            f"{FRAME_PREFIX}{self._shown}"
        ]
        return frame

    def _adopt(self, spec: RobotSpec) -> None:
        self._spec = spec
        self._had_options = True
        self.action_space = spaces.converted(spec.action)
        self.observation_space = spaces.observed(spec, self._cameras)

    def _observation(self, parts: dict[str, Any]) -> Any:
        value = (
            parts if isinstance(self.observation_space, gymnasium.spaces.Dict) else parts[BARE_PART]
        )
        return native(self.observation_space, value)
