"""The MuJoCo arm that the emulated servos turn, in real time, and the scene around it."""

import math
import random
import time
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from capd.capabilities.robot.emulator.chain import Servo
from capd.capabilities.robot.feetech import registers as reg
from capd.capabilities.robot.feetech.calibration import TICK, Calibration, Joint, Scale
from capd.capabilities.robot.scene import Scene, compiled
from capd.capabilities.robot.simulator import Simulator
from capd.capabilities.robot.so101.kinematics import GRIPPER, HIGH, JOINTS, LOW, ROLL
from capd.capabilities.robot.so101.scenes import SCENES, Empty
from capd.core import errors

_ARM = slice(len(JOINTS))
_JUDGE_SECONDS = 0.02
_MAX_CATCH_UP_SECONDS = 0.25
_LOAD_SECONDS = 0.05  # over which a servo averages its load
_WARM, _HOT = 34, 78
_STALL_CURRENT = 400


def new_calibration() -> Calibration:
    """The model's ranges. As with real arms, no two have their encoders mounted alike."""
    middle = reg.TICKS // 2
    reaches = [math.ceil(high / TICK) for high in HIGH]
    ranges = [(middle - 1 - reach, middle + reach) for reach in reaches]
    ranges[ROLL] = 0, reg.TICKS - 1
    ranges[GRIPPER] = middle, middle + round((HIGH[GRIPPER] - LOW[GRIPPER]) / TICK)
    return {
        name: Joint(at + 1, 0, random.randint(-2000, 2000), *ranges[at])
        for at, name in enumerate(JOINTS)
    }


class Bench:
    """Only the servos move the arm. With its torque off, a joint is held by its gears."""

    def __init__(self, calibration: Calibration, scene: str) -> None:
        joints = list(calibration.values())
        self.servos = [Servo(joint) for joint in joints]
        self.succeeded = False
        self._scales = [Scale.of(*item) for item in calibration.items()]
        self._mounts = [joint.homing_offset for joint in joints]
        self._default_scene = scene
        self._arranger = Simulator("so101", SCENES, scene, {})
        self._staged = self._scene = self._arranged(0, {})
        self._full_torque = self._scene.model.actuator_forcerange.copy()
        self._loads = np.zeros(len(JOINTS))
        self._clock = self._judged = time.monotonic()
        data = self._scene.data
        for at, (scale, joint) in enumerate(zip(self._scales, joints, strict=True)):
            ticks = np.clip(round(scale.ticks(data.qpos[at])), joint.range_min, joint.range_max)
            data.qpos[at] = data.ctrl[at] = scale.angle(ticks)
            self.servos[at][reg.GOAL] = int(ticks)
        self.sense()

    @property
    def goal(self) -> str:
        return self._scene.goal

    def catch_up(self) -> None:
        """Runs the physics up to now, towards the goals that the servos have."""
        model, data, now = self._scene.model, self._scene.data, time.monotonic()
        self._clock = max(self._clock, now - _MAX_CATCH_UP_SECONDS)
        if not (steps := int((now - self._clock) / model.opt.timestep)):
            return
        seconds = steps * model.opt.timestep
        self._clock += seconds
        for at, servo in enumerate(self.servos):
            share = min(servo[reg.TORQUE_LIMIT] / reg.FULL_TORQUE, 1)
            model.actuator_forcerange[at] = self._full_torque[at] * share
            if servo[reg.TORQUE] and not servo[reg.MODE]:
                data.ctrl[at] = self._setpoint(at, data.ctrl[at], seconds)
        loads = np.zeros(len(JOINTS))
        for _ in range(steps):
            mujoco.mj_step(model, data)
            loads += data.actuator_force
        loads /= steps * self._full_torque[:, 1]
        self._loads += (loads - self._loads) * min(seconds / _LOAD_SECONDS, 1)
        if now - self._judged >= _JUDGE_SECONDS and not self.succeeded:
            self._judged, self.succeeded = now, self._scene.succeeded()
        self.sense()

    def sense(self) -> None:
        """Brings the servos' registers up to date."""
        data = self._scene.data
        for at, (servo, scale) in enumerate(zip(self.servos, self._scales, strict=True)):
            encoder = round(scale.ticks(data.qpos[at])) + self._mounts[at]
            load = 1.0 if servo.overloaded else self._loads[at] * bool(servo[reg.TORQUE])
            servo[reg.POSITION] = (encoder - servo[reg.HOMING_OFFSET]) % reg.TICKS
            servo[reg.SPEED] = speed = round(min(max(data.qvel[at] / scale.tick, -9999), 9999))
            servo[reg.MOVING] = abs(speed) > 10
            servo[reg.LOAD] = round(load * reg.FULL_TORQUE)
            servo[reg.CURRENT] = round(abs(load) * _STALL_CURRENT)
            servo[reg.TEMPERATURE] = _HOT if servo.overheating else _WARM
            servo[reg.STATUS] = (
                reg.OVERHEATING * servo.overheating | reg.OVERLOAD * servo.overloaded
            )

    def let_go(self) -> None:
        """A servo that has just lost its torque stays where it is."""
        data = self._scene.data
        for at, servo in enumerate(self.servos):
            if not servo[reg.TORQUE] and abs(data.ctrl[at] - data.qpos[at]) > 2 * TICK:
                data.ctrl[at] = data.qpos[at]
        self.sense()

    def clear_table(self, seed: int | None, options: Mapping[str, Any]) -> list[float] | None:
        """Lays a scene out, for `set_table`. Gives the pose that it wants the arm in, if any."""
        self._staged = self._arranged(seed, options)
        self._change_to(Empty())
        return list(self._staged.data.qpos[_ARM]) if self._staged.goal else None

    def set_table(self) -> None:
        self._change_to(self._staged)

    def truth(self) -> dict[str, Any]:
        mujoco.mj_kinematics(self._staged.model, self._staged.data)
        return self._arranger.truth()

    def pose(self) -> dict[str, Any]:
        """What a picture of the scene depends on."""
        data = self._staged.data
        return {"qpos": data.qpos.tolist(), "mocap_pos": data.mocap_pos.tolist()}

    def _arranged(self, seed: int | None, options: Mapping[str, Any]) -> Scene:
        for option in options.keys() - {"scene"}:
            raise errors.unknown("reset option", option, ["scene", "home"])
        name = options.get("scene", self._default_scene)
        if isinstance(name, str) and name in SCENES and compiled(SCENES[name].mjcf).nu > _ARM.stop:
            raise errors.Unsupported(f"The scene {name!r} has two arms, and the emulator is one.")
        self._arranger.reset(seed, options)
        return self._arranger._scene

    def _change_to(self, scene: Scene) -> None:
        old, new = self._scene.data, scene.data
        new.qpos[_ARM], new.qvel[_ARM], new.ctrl[:] = old.qpos[_ARM], old.qvel[_ARM], old.ctrl
        mujoco.mj_forward(scene.model, new)
        self._scene, self.succeeded = scene, False

    def _setpoint(self, at: int, last: float, seconds: float) -> float:
        servo, scale = self.servos[at], self._scales[at]
        goal = min(max(servo[reg.GOAL], servo[reg.MIN_POSITION]), servo[reg.MAX_POSITION])
        here = round(scale.ticks(self._scene.data.qpos[at]))
        angle = scale.angle(here + goal - servo[reg.POSITION])
        stride = abs(servo[reg.GOAL_SPEED]) * seconds * TICK or math.inf
        return min(max(angle, last - stride), last + stride)
