"""The daemon's end of the side channel, which gives what no bus carries. It moves no joint."""

import base64
import contextlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from capd.capabilities.robot import values
from capd.capabilities.robot.backend import Outcome
from capd.capabilities.robot.hardware import channel
from capd.capabilities.robot.hardware.places import emulator_address
from capd.core import errors
from capd.protos import robot_pb2

if TYPE_CHECKING:
    from capd.capabilities.robot.simulator import Simulator


def line_to(port: str) -> channel.Line:
    gone = errors.Unavailable(f"No emulator serves {port}. Start one: capd robot emulate")
    return channel.Line([emulator_address(port)], gone)


def is_emulated(port: str) -> bool:
    """True only for a pty that an emulator of this user says is its own."""
    device = os.path.realpath(port)
    if device.startswith("/dev/pts/"):
        with contextlib.suppress(errors.Error), contextlib.closing(line_to(port)) as line:
            return channel.is_trusted(line.connection) and line.ask("device")["device"] == device
    return False


def pack(record: Mapping[str, Any]) -> str:
    """As text, with its arrays still arrays."""
    wire = robot_pb2.RobotRecord()
    values.write_record(wire, record)
    return base64.b64encode(wire.SerializeToString()).decode()


class Table:
    """The emulator's scene. Frames are drawn here, so that no reply on the bus waits for one."""

    def __init__(self, port: str, scene_cameras: Mapping[str, tuple[int, int]]) -> None:
        self._line = line_to(port)
        self._cameras = scene_cameras
        self._painter: Simulator | None = None

    def clear(self, seed: int | None, options: Mapping[str, Any]) -> list[float] | None:
        """Gives the pose that the next scene wants the arm in, if any."""
        home: list[float] | None = self._line.ask("clear_table", seed=seed, options=options)["home"]
        if self._cameras:
            from capd.capabilities.robot.simulator import Simulator
            from capd.capabilities.robot.so101.scenes import SCENES

            scene = self.truth()["scene"]
            self._painter = self._painter or Simulator("so101", SCENES, scene, self._cameras)
            self._painter.reset(seed, {**options, "scene": scene})
        return home

    def set(self) -> None:
        self._line.ask("set_table")

    def outcome(self) -> Outcome:
        answer = self._line.ask("outcome")
        if answer["met"]:
            return Outcome(reward=1.0, terminated=True, success=True, reason=answer["goal"])
        return Outcome(success=False if answer["goal"] else None)

    def truth(self) -> dict[str, Any]:
        packed = base64.b64decode(self._line.ask("truth")["truth"])
        return values.read_record(robot_pb2.RobotRecord.FromString(packed))

    def frame_age(self) -> float:
        return float(self._line.ask("frame_age")["seconds"])

    def draw(self, camera: str) -> NDArray[Any]:
        import mujoco

        assert self._painter is not None
        scene = self._painter._scene
        for name, value in self._line.ask("pose").items():
            if value:
                getattr(scene.data, name)[:] = value
        mujoco.mj_kinematics(scene.model, scene.data)
        return self._painter.render(camera)

    def close(self) -> None:
        self._line.close()
