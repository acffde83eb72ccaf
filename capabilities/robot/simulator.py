"""A backend that steps and renders MuJoCo scenes."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot import gl
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.spaces import FRAME_PREFIX, Box, RobotSpec
from capd.core import errors

_CONTROL_HZ = 50.0
_WHOLE_STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)
_WARNING = mujoco.mjtWarning
_BLOW_UPS = {
    int(_WARNING.mjWARN_BADQPOS): "a position is infinite or huge",
    int(_WARNING.mjWARN_BADQVEL): "a velocity is infinite or huge",
    int(_WARNING.mjWARN_BADQACC): "an acceleration is infinite or huge",
    int(_WARNING.mjWARN_CONTACTFULL): "there are too many contacts",
    int(_WARNING.mjWARN_CNSTRFULL): "there are too many constraints",
}


class Scene:
    """One episode in an MJCF model, which has a site "tip" and an actuator for each robot joint.

    Episodes and sessions share `model`, so a scene changes only `data`.
    """

    mjcf: ClassVar[Path]
    goal: ClassVar[str] = ""
    """Success, in words. Empty if there is nothing to achieve."""

    def __init__(self) -> None:
        self.model = _compile(self.mjcf)
        self.data = mujoco.MjData(self.model)

    def arrange(self, rng: np.random.Generator) -> None:
        """Puts everything in its starting place."""

    def succeeded(self) -> bool:
        """Asked once after each step."""
        return False

    def truth(self) -> dict[str, Any]:
        return {}


class Simulator(Backend):
    """An arm in one of several scenes. Success gives a reward of 1 and ends the episode."""

    _scene: Scene
    _scene_name: str
    _rng: np.random.Generator

    def __init__(
        self,
        name: str,
        scenes: Mapping[str, type[Scene]],
        default_scene: str,
        cameras: Mapping[str, tuple[int, int]],
    ) -> None:
        self._name = name
        self._scenes = scenes
        self._default_scene = default_scene
        self._cameras = cameras
        # MuJoCo would append to a log file in the working folder. `step` reads its counters.
        mujoco.set_mju_user_warning(lambda message: None)

    def spec(self) -> RobotSpec:
        model = _compile(self._scenes[self._default_scene].mjcf)
        names = [model.actuator(index).name for index in range(model.nu)]
        low, high = model.actuator_ctrlrange.T
        frames = {
            FRAME_PREFIX + camera: Box((height, width, 3), "uint8")
            for camera, (width, height) in self._cameras.items()
        }
        return RobotSpec(
            name=self._name,
            action=Box((model.nu,), "float64", low=low, high=high, names=names, units="rad"),
            observation={
                "joints": Box((model.nu,), "float64", names=names, units="rad"),
                "tip": Box((3,), "float64", names=("x", "y", "z"), units="m"),
                **frames,
            },
            control_hz=_CONTROL_HZ,
        )

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        for option in options.keys() - {"scene"}:
            raise errors.unknown("reset option", option, ["scene"])
        name = options.get("scene", self._default_scene)
        if not isinstance(name, str) or name not in self._scenes:
            raise errors.unknown("scene", name, self._scenes)
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._scene_name = name
        self._scene = scene = self._scenes[name]()
        scene.arrange(self._rng)
        mujoco.mj_forward(scene.model, scene.data)
        self._joints = scene.model.jnt_qposadr[scene.model.actuator_trnid[:, 0]]
        self._tip = scene.data.site("tip")
        self._last_sound_state = np.empty(mujoco.mj_stateSize(scene.model, _WHOLE_STATE))
        self._substeps = max(1, round(1 / (_CONTROL_HZ * scene.model.opt.timestep)))

    def step(self, action: NDArray[Any]) -> Outcome:
        scene = self._scene
        model, data = scene.model, scene.data
        mujoco.mj_getState(model, data, self._last_sound_state, _WHOLE_STATE)
        data.ctrl[:] = action
        mujoco.mj_step(model, data, self._substeps)
        mujoco.mj_checkPos(model, data)  # mj_step checks only what it starts from
        mujoco.mj_checkVel(model, data)
        counts = data.warning.number.tolist()
        if faults := [fault for warning, fault in _BLOW_UPS.items() if counts[warning]]:
            # MuJoCo has jumped back to the model's start, which is nowhere that the robot went.
            mujoco.mj_setState(model, data, self._last_sound_state, _WHOLE_STATE)
            mujoco.mj_kinematics(model, data)
            return Outcome(truncated=True, reason=f"the physics blew up ({faults[0]})")
        mujoco.mj_kinematics(model, data)
        if not scene.goal:
            return Outcome()
        if scene.succeeded():
            return Outcome(reward=1.0, terminated=True, success=True, reason=scene.goal)
        return Outcome(success=False)

    def observe(self) -> dict[str, NDArray[Any]]:
        return {"joints": self._scene.data.qpos[self._joints], "tip": self._tip.xpos}

    def render(self, camera: str) -> NDArray[np.uint8]:
        widths, heights = zip(*self._cameras.values(), strict=True)
        renderer = _renderer(self._scene.mjcf, max(widths), max(heights))
        return renderer.draw(self._scene.data, camera, *self._cameras[camera])

    def truth(self) -> dict[str, Any]:
        when = {"scene": self._scene_name, "time": self._scene.data.time}
        return when | self.observe() | self._scene.truth()


class _Renderer:
    """Draws one model. `mujoco.Renderer` would take its context from MUJOCO_GL."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        gl.open_context()
        self._model = model
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._shapes = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + 100)
        self._options = mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED

    def draw(self, data: mujoco.MjData, camera: str, width: int, height: int) -> NDArray[np.uint8]:
        model, everything = self._model, mujoco.mjtCatBit.mjCAT_ALL
        self._camera.fixedcamid = model.camera(camera).id
        mujoco.mj_camlight(model, data)
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._camera, everything, self._shapes
        )
        viewport = mujoco.MjrRect(0, 0, width, height)
        pixels = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(viewport, self._shapes, self._context)
        mujoco.mjr_readPixels(pixels, None, viewport, self._context)
        return pixels[::-1]


# Models and renderers last as long as the worker, which is what makes its next session quick.
@functools.cache
def _compile(mjcf: Path) -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_path(str(mjcf))


@functools.cache
def _renderer(mjcf: Path, width: int, height: int) -> _Renderer:
    return _Renderer(_compile(mjcf), width, height)
