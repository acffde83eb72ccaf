"""The STS3215's memory, as far as the driver and the emulator use it."""

from dataclasses import dataclass

BAUD = 1_000_000
TICKS = 4096
STS3215 = 777
FULL_TORQUE = 1000


@dataclass(frozen=True)
class Register:
    """Little-endian. A signed one holds a magnitude, and its sign in a bit of its own."""

    address: int
    size: int = 1
    sign_bit: int | None = None

    @property
    def end(self) -> int:
        return self.address + self.size

    def encode(self, value: int) -> bytes:
        if value < 0 and self.sign_bit is not None:
            value = -value | 1 << self.sign_bit
        return value.to_bytes(self.size, "little")

    def decode(self, memory: bytes | bytearray, start: int = 0) -> int:
        """`memory` begins at the address `start`."""
        value = int.from_bytes(memory[self.address - start : self.end - start], "little")
        if self.sign_bit is not None and value >> self.sign_bit & 1:
            return -(value & (1 << self.sign_bit) - 1)
        return value


FIRMWARE_MAJOR = Register(0)
FIRMWARE_MINOR = Register(1)
MODEL = Register(3, 2)
ID = Register(5)
MIN_POSITION = Register(9, 2)
MAX_POSITION = Register(11, 2)
STORED_TORQUE_LIMIT = Register(16, 2)
PHASE = Register(18)
P_GAIN = Register(21)
D_GAIN = Register(22)
HOMING_OFFSET = Register(31, 2, 11)
MODE = Register(33)
TORQUE = Register(40)  # what lies below it is EEPROM
GOAL = Register(42, 2, 15)
GOAL_SPEED = Register(46, 2, 15)
TORQUE_LIMIT = Register(48, 2)
LOCK = Register(55)
POSITION = Register(56, 2, 15)
SPEED = Register(58, 2, 15)
LOAD = Register(60, 2, 10)
VOLTAGE = Register(62)
TEMPERATURE = Register(63)
STATUS = Register(65)
MOVING = Register(66)
CURRENT = Register(69, 2)

MULTI_TURN = 1 << 4  # in PHASE
OVERHEATING, OVERLOAD = 4, 32
_ALARMS = {
    1: "a wrong voltage",
    2: "a faulty angle sensor",
    OVERHEATING: "overheating",
    8: "too much current",
    OVERLOAD: "overload",
}


def alarm_text(bits: int) -> str:
    """A reply's error byte, in words."""
    return " and ".join(text for bit, text in _ALARMS.items() if bits & bit) or f"error {bits}"
