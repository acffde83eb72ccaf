"""A backend that steps and renders MuJoCo scenes."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from capd.capabilities.robot import choices, gl, rendering, variation
from capd.capabilities.robot.backend import Backend, Outcome
from capd.capabilities.robot.scene import (
    Scene,
    actuator_unit,
    compiled,
    joint_unit,
    robot_joints,
    tip_sites,
)
from capd.capabilities.robot.spaces import DEPTH_PREFIX, FRAME_PREFIX, Box, RobotSpec
from capd.core import errors

_OPTIONS = ("scene", "randomize", "qpos")
_POSE_PREFIX = "pose."
_WHOLE_STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)
_WARNING = mujoco.mjtWarning
_BLOW_UPS = {
    int(_WARNING.mjWARN_BADQPOS): "a position is infinite or huge",
    int(_WARNING.mjWARN_BADQVEL): "a velocity is infinite or huge",
    int(_WARNING.mjWARN_BADQACC): "an acceleration is infinite or huge",
    int(_WARNING.mjWARN_BADCTRL): "an action is huge",
    int(_WARNING.mjWARN_CONTACTFULL): "there are too many contacts",
    int(_WARNING.mjWARN_CNSTRFULL): "there are too many constraints",
}


class Simulator(Backend):
    """A robot in one of several scenes. Success gives a reward of 1 and ends the episode.

    With `cameras` None, it has the model's own.
    """

    _draws_harmlessly = True
    _scene: Scene
    _rng: np.random.Generator

    def __init__(
        self,
        name: str,
        scenes: Mapping[str, type[Scene]],
        default_scene: str,
        cameras: Mapping[str, tuple[int, int]] | None,
        *,
        depth: bool = False,
        randomize: Sequence[str] = (),
        control_hz: float = 50.0,
    ) -> None:
        self._name = name
        self._scenes = scenes
        self._default_scene = default_scene
        self._depth = depth
        self._randomize = randomize
        self._control_hz = control_hz
        self._specs: dict[str, RobotSpec] = {}
        # MuJoCo would append to a log file in the working folder. `step` reads its counters.
        mujoco.set_mju_user_warning(lambda message: None)
        if cameras is None:
            names = rendering.camera_names(compiled(scenes[default_scene].mjcf))
            cameras = dict.fromkeys(names, choices.FRAME_SIZE)
        if cameras:
            gl.require_library()
        self._chosen_cameras = cameras
        self._choose(default_scene)

    def spec(self) -> RobotSpec:
        if self._scene_name not in self._specs:
            self._specs[self._scene_name] = self._make_spec()
        return self._specs[self._scene_name]

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        for option in options.keys() - set(_OPTIONS):
            raise errors.unknown("reset option", option, _OPTIONS)
        name = options.get("scene", self._default_scene)
        if not isinstance(name, str) or name not in self._scenes:
            raise errors.unknown("scene", name, self._scenes)
        varied = choices.variations(options.get("randomize", self._randomize))
        scene = self._scenes[name](own_model=bool(varied))
        qpos = _positions(options["qpos"], scene.model.nq) if "qpos" in options else None
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        scene.arrange(self._rng)
        if varied:
            variation.vary(scene.model, scene.data, varied, self._rng)
        if qpos is not None:
            scene.data.qpos[:] = qpos
        mujoco.mj_forward(scene.model, scene.data)
        self._enter(name, scene)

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
            mujoco.mj_forward(model, data)
            return Outcome(truncated=True, reason=f"the physics blew up ({faults[0]})")
        mujoco.mj_kinematics(model, data)
        if not scene.goal:
            return Outcome()
        if scene.succeeded():
            return Outcome(reward=1.0, terminated=True, success=True, reason=scene.goal)
        return Outcome(success=False)

    def observe(self) -> dict[str, NDArray[Any]]:
        data = self._scene.data
        parts = {"joints": data.qpos[self._addresses]}
        if tips := self._tips:
            parts["tip"] = data.site_xpos[tips if len(tips) > 1 else tips[0]]
        if self._model.nsensordata:
            parts["sensors"] = data.sensordata
        for camera in self._cameras if self._depth else ():
            parts[_POSE_PREFIX + camera] = rendering.pose(self._look(camera))
        return parts

    def render(self, camera: str) -> NDArray[np.uint8]:
        self._look(camera)
        return self._canvas().draw(rendering.viewer(self._model).shapes, *self._cameras[camera])

    def depth(self, camera: str) -> NDArray[np.float32]:
        return self._canvas().depth(self._look(camera))

    def truth(self) -> dict[str, Any]:
        when = {"scene": self._scene_name, "time": self._scene.data.time}
        return when | self.observe() | self._scene.truth()

    def save(self) -> Any:
        # All of MjData, since sensors and contacts are as the last step left them.
        own = {k: v for k, v in vars(self._scene).items() if v is not self._model}
        return self._scene_name, own, self._rng

    def load(self, state: Any) -> None:
        name, own, self._rng = state
        scene = self._scenes[name]()
        vars(scene).update(own)
        self._enter(name, scene)

    def _enter(self, name: str, scene: Scene) -> None:
        self._choose(name)
        self._scene = scene
        self._last_sound_state = np.empty(mujoco.mj_stateSize(scene.model, _WHOLE_STATE))

    def _choose(self, name: str) -> None:
        kind = self._scenes[name]
        self._scene_name = name
        self._model = model = compiled(kind.mjcf)
        self._joints = robot_joints(model)
        self._addresses = model.jnt_qposadr[self._joints]
        self._tips = tip_sites(kind)
        self._substeps = max(1, round(1 / (self._control_hz * model.opt.timestep)))
        self._cameras = {
            camera: size
            for chosen, size in self._chosen_cameras.items()
            for camera in kind.cameras.get(chosen, [chosen])
        }
        for camera in self._cameras:
            rendering.viewer(model).require(camera)

    def _look(self, camera: str) -> mujoco.MjvGLCamera:
        return rendering.viewer(self._model).look(self._scene.model, self._scene.data, camera)

    def _canvas(self) -> rendering.Canvas:
        widths, heights = zip(*self._cameras.values(), strict=True)
        return rendering.canvas(self._model, max(widths), max(heights))

    def _make_spec(self) -> RobotSpec:
        model, joints = self._model, self._joints.tolist()
        limited = model.actuator_ctrllimited.astype(bool)[:, np.newaxis]
        low, high = np.where(limited, model.actuator_ctrlrange, [-np.inf, np.inf]).T
        names = [model.actuator(at).name or f"actuator{at}" for at in range(model.nu)]
        units = [actuator_unit(model, at) for at in range(model.nu)]
        parts = {
            "joints": Box(
                (len(joints),),
                "float64",
                names=[model.joint(at).name or f"joint{at}" for at in joints],
                units=[joint_unit(model, at) for at in joints],
            )
        }
        if len(self._tips) == 1:
            parts["tip"] = Box((3,), "float64", names=("x", "y", "z"), units="m")
        elif self._tips:
            parts["tip"] = Box((len(self._tips), 3), "float64", units="m")
        if model.nsensordata:
            parts["sensors"] = Box((model.nsensordata,), "float64")
        intrinsics, at_rest = {}, mujoco.MjData(model)
        mujoco.mj_kinematics(model, at_rest)
        for camera, (width, height) in self._cameras.items():
            view = rendering.viewer(model).look(model, at_rest, camera)
            intrinsics[camera] = rendering.intrinsics(view, width, height)
            parts[FRAME_PREFIX + camera] = Box((height, width, 3), "uint8")
            if self._depth:
                parts[DEPTH_PREFIX + camera] = Box((height, width), low=0)
                parts[_POSE_PREFIX + camera] = Box((4, 4), "float64")
        return RobotSpec(
            name=self._name,
            action=Box((model.nu,), "float64", low=low, high=high, names=names, units=units),
            observation=parts,
            control_hz=round(1 / (self._substeps * model.opt.timestep), 9),
            intrinsics=intrinsics,
        )


def _positions(value: Any, count: int) -> NDArray[np.float64]:
    try:
        positions = np.asarray(value, float)
        if positions.shape == (count,) and np.isfinite(positions).all():
            return positions
    except (TypeError, ValueError):
        pass
    raise errors.InvalidArgument(f"qpos is {count} finite numbers here, not {value!r:.80}.")
