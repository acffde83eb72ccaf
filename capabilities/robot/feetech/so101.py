"""The SO-101 as a `Device`. It writes goals, the torque switch and the gripper's live limit."""

import os

import numpy as np

from capd.capabilities.robot.feetech import calibration as calibrations
from capd.capabilities.robot.feetech import registers as reg
from capd.capabilities.robot.feetech.bus import Bus, Reply
from capd.capabilities.robot.hardware.device import Device, Reading
from capd.capabilities.robot.so101 import kinematics
from capd.capabilities.robot.so101.kinematics import GRIPPER, HIGH, JOINTS, LOW
from capd.capabilities.robot.spaces import Box, Floats
from capd.core import errors

FACTORY_IDS = dict(enumerate(JOINTS, start=1))

_GRIP_TORQUE = reg.FULL_TORQUE // 2  # a servo that squeezes with all it has burns out
_HOLD_SECONDS = 0.5


class So101(Device):
    name = "so101"
    grippers = (JOINTS[GRIPPER],)
    skeleton = staticmethod(kinematics.skeleton)

    def __init__(self, port: str, calibration: str | os.PathLike[str]) -> None:
        self._port = port
        self._file = os.path.expanduser(calibration)
        self._calibration = calibrations.load(self._file)
        self._ids = [joint.id for joint in self._calibration.values()]
        self._scales = [calibrations.Scale.of(*item) for item in self._calibration.items()]
        self._opened: Bus | None = None
        self._write_alarms: dict[int, int] = {}  # for the next reading to report

    @property
    def _bus(self) -> Bus:
        if self._opened is None:
            raise errors.Unavailable(f"The port {self._port} is closed.")
        return self._opened

    def open(self) -> Box:
        self._opened = Bus(self._port, dict(zip(self._ids, JOINTS, strict=True)))
        try:
            settings = self._read(reg.MODEL, reg.MODE)
            require_sts3215(self._bus, settings)
            self._require_own_calibration(settings)
        except BaseException:
            self.close()
            raise
        ends = np.sort(
            [
                (scale.angle(joint.range_min), scale.angle(joint.range_max))
                for scale, joint in zip(self._scales, self._calibration.values(), strict=True)
            ]
        )
        low, high = np.maximum(ends[:, 0], LOW), np.minimum(ends[:, 1], HIGH)
        return Box((len(JOINTS),), "float64", low=low, high=high, names=JOINTS, units="rad")

    def read(self) -> Reading:
        replies = self._bus.read(self._ids, reg.POSITION, reg.TEMPERATURE, patience=0)
        self._bus.require(self._ids, replies)

        def column(register: reg.Register) -> Floats:
            return np.array([replies[servo][register] for servo in self._ids], float)

        for servo, reply in replies.items():
            if not 0 <= reply[reg.POSITION] < reg.TICKS:
                raise errors.Unavailable(
                    f"On {self._port}, {self._bus.name(servo)} reports the position "
                    f"{reply[reg.POSITION]}, which is outside one turn. Calibrate the arm again."
                )
        alarms = [replies[id].alarms | self._write_alarms.pop(id, 0) for id in self._ids]
        angles = map(calibrations.Scale.angle, self._scales, column(reg.POSITION))
        return Reading(
            joints=np.array(list(angles)),
            temperature=column(reg.TEMPERATURE),
            load=column(reg.LOAD) / reg.FULL_TORQUE,
            voltage=column(reg.VOLTAGE) / 10,
            alarms={
                name: reg.alarm_text(bits)
                for name, bits in zip(JOINTS, alarms, strict=True)
                if bits
            },
        )

    def write(self, goal: Floats) -> None:
        self._bus.broadcast(reg.GOAL, self._ticks(goal))

    def hold(self, goal: Floats) -> None:
        replies = self._bus.write(reg.GOAL, self._ticks(goal), _HOLD_SECONDS)
        self._write_alarms = {servo: reply.alarms for servo, reply in replies.items()}
        self._bus.require(self._ids, replies)

    def powered(self) -> bool:
        return any(reply[reg.TORQUE] for reply in self._read(reg.TORQUE, reg.TORQUE).values())

    def power_on(self) -> None:
        replies, gripper = self._read(reg.TORQUE, reg.TORQUE_LIMIT), self._ids[GRIPPER]
        if replies[gripper][reg.TORQUE_LIMIT] > _GRIP_TORQUE:
            self._bus.require([gripper], self._bus.write(reg.TORQUE_LIMIT, {gripper: _GRIP_TORQUE}))
        limp = {servo: 1 for servo in self._ids if not replies[servo][reg.TORQUE]}
        self._bus.require(limp, self._bus.write(reg.TORQUE, limp))

    def power_off(self) -> None:
        release(self._bus, self._ids)

    def close(self) -> None:
        if self._opened:
            self._opened.close()
            self._opened = None

    def _read(self, first: reg.Register, last: reg.Register) -> dict[int, Reply]:
        return self._bus.require(self._ids, self._bus.read(self._ids, first, last))

    def _ticks(self, goal: Floats) -> dict[int, int]:
        return {
            servo: min(max(round(scale.ticks(angle)), 0), reg.TICKS - 1)
            for servo, scale, angle in zip(self._ids, self._scales, goal.tolist(), strict=True)
        }

    def _require_own_calibration(self, settings: dict[int, Reply]) -> None:
        remedy = f"capd robot calibrate {self._port} --calibration FILE"
        for joint in self._calibration.values():
            servo, who = settings[joint.id], self._bus.name(joint.id)
            stored = servo[reg.HOMING_OFFSET], servo[reg.MIN_POSITION], servo[reg.MAX_POSITION]
            filed = joint.homing_offset, joint.range_min, joint.range_max
            if stored != filed:
                raise errors.InvalidArgument(
                    f"The calibration {self._file} belongs to another arm, or is out of date. For "
                    f"{who} it gives {filed} as the offset, minimum and maximum, where the servo "
                    f"has {stored}. Name this arm's file, or make one: {remedy}"
                )
            if servo[reg.MODE]:
                raise errors.WrongState(
                    f"On {self._port}, {who} is in mode {servo[reg.MODE]}, where it would spin "
                    f"and not hold a position. Calibrating sets that right: {remedy}"
                )


def require_sts3215(bus: Bus, replies: dict[int, Reply]) -> None:
    for servo, reply in replies.items():
        if reply[reg.MODEL] != reg.STS3215:
            raise errors.Unsupported(
                f"An SO-101 has STS3215 servos (model {reg.STS3215}), but {bus.name(servo)} is "
                f"model {reply[reg.MODEL]}. Check that this is the arm's port."
            )


def release(bus: Bus, servos: list[int]) -> None:
    """Turns the torque off in every servo that obeys, and then raises for the others."""
    replies = bus.write(reg.TORQUE, dict.fromkeys(servos, 0))
    troubles = [
        f"{bus.name(servo)} answered with {reg.alarm_text(replies[servo].alarms)}"
        if servo in replies
        else f"{bus.name(servo)} did not answer"
        for servo in servos
        if servo not in replies or replies[servo].alarms
    ]
    if troubles:
        raise errors.Unavailable(
            f"When the torque was turned off, {', and '.join(troubles)}, and may still be "
            "pushing. Cut the arm's power."
        )
