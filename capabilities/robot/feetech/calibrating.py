"""Measures a calibration while a person moves the arm. The servos change only at the end."""

from capd.capabilities.robot.feetech import registers as reg
from capd.capabilities.robot.feetech.bus import Bus
from capd.capabilities.robot.feetech.calibration import LEAST_TRAVEL, Calibration, Joint
from capd.capabilities.robot.feetech.so101 import FACTORY_IDS, require_sts3215
from capd.capabilities.robot.so101.kinematics import JOINTS, ROLL
from capd.core import errors

_MIDDLE = (reg.TICKS - 1) // 2


class Sweep:
    """Begins in the middle pose, and follows each encoder over its wrap from 4095 to 0."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._settings = bus.require(FACTORY_IDS, bus.read(FACTORY_IDS, reg.MODEL, reg.MODE))
        require_sts3215(bus, self._settings)
        self._start = self._encoders()
        self._now = dict(self._start)
        self._least, self._most = dict(self._start), dict(self._start)

    def sample(self) -> dict[str, int]:
        """Gives each joint's travel so far, in ticks."""
        for servo, encoder in self._encoders().items():
            self._now[servo] += _nearest_turn(encoder - self._now[servo])
            self._least[servo] = min(self._least[servo], self._now[servo])
            self._most[servo] = max(self._most[servo], self._now[servo])
        return {name: self._most[id] - self._least[id] for id, name in FACTORY_IDS.items()}

    def result(self) -> Calibration:
        calibration, faults = {}, []
        for servo, name in FACTORY_IDS.items():
            offset = min(self._start[servo] - _MIDDLE, _MIDDLE)
            low, high = self._least[servo] - offset, self._most[servo] - offset
            if name == JOINTS[ROLL]:  # it turns all the way, so its zero is the middle pose
                low, high = 0, reg.TICKS - 1
            elif high - low < LEAST_TRAVEL:
                faults.append(f"{name} was not moved")
            elif low < 0 or high >= reg.TICKS:
                faults.append(f"{name} went over half a turn from the middle pose")
            calibration[name] = Joint(servo, 0, offset, low, high)
        if faults:
            raise errors.WrongState(f"Nothing was saved: {', '.join(faults)}. Calibrate again.")
        return calibration

    def store(self, calibration: Calibration) -> None:
        """Writes what differs to the servos' EEPROM, and reads it back."""
        for joint in calibration.values():
            servo, before = joint.id, self._settings[joint.id]
            wanted = {
                reg.MODE: 0,
                reg.PHASE: before[reg.PHASE] & ~reg.MULTI_TURN,
                reg.HOMING_OFFSET: joint.homing_offset,
                reg.MIN_POSITION: joint.range_min,
                reg.MAX_POSITION: joint.range_max,
            }
            changes = [item for item in wanted.items() if before[item[0]] != item[1]]
            for register, value in [(reg.LOCK, 0), *changes, (reg.LOCK, 1)] if changes else []:
                self._bus.require([servo], self._bus.write(register, {servo: value}))
            after = self._bus.require([servo], self._bus.read([servo], reg.MODEL, reg.MODE))[servo]
            if any(after[register] != value for register, value in wanted.items()):
                raise errors.Unavailable(
                    f"The calibration did not stay in {self._bus.name(servo)}. Check the arm's "
                    "power supply, and calibrate again."
                )

    def _encoders(self) -> dict[int, int]:
        replies = self._bus.read(FACTORY_IDS, reg.POSITION, reg.POSITION)
        return {
            servo: (reply[reg.POSITION] + self._settings[servo][reg.HOMING_OFFSET]) % reg.TICKS
            for servo, reply in self._bus.require(FACTORY_IDS, replies).items()
        }


def _nearest_turn(ticks: int) -> int:
    return (ticks + reg.TICKS // 2) % reg.TICKS - reg.TICKS // 2
