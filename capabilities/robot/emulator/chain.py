"""Servos on one wire: their memory, and the packets that they take and give."""

from collections.abc import Iterator
from dataclasses import dataclass

from capd.capabilities.robot.feetech import registers as reg
from capd.capabilities.robot.feetech.calibration import Joint

BROADCAST = 0xFE
PING, READ, WRITE, DEFER, RUN_DEFERRED, SYNC_READ, SYNC_WRITE = 1, 2, 3, 4, 5, 0x82, 0x83

_HEADER = b"\xff\xff"
_MEMORY_BYTES = 256
_READ_ONLY = {*range(reg.ID.address), *range(reg.POSITION.address, reg.CURRENT.end)}
_RECENTRE = 128
_FACTORY = {
    reg.FIRMWARE_MAJOR: 3,
    reg.FIRMWARE_MINOR: 10,
    reg.MODEL: reg.STS3215,
    reg.STORED_TORQUE_LIMIT: reg.FULL_TORQUE,
    reg.TORQUE_LIMIT: reg.FULL_TORQUE,
    reg.P_GAIN: 32,
    reg.D_GAIN: 32,
    reg.LOCK: 1,
    reg.VOLTAGE: 121,
}


@dataclass(frozen=True)
class Packet:
    id: int
    instruction: int
    parameters: bytes

    def writes(self) -> Iterator[tuple[int, int, bytes]]:
        """The servo, the address and the bytes of each write that it holds."""
        given = self.parameters
        if self.instruction == WRITE and len(given) > 1:
            yield self.id, given[0], given[1:]
        elif self.instruction == SYNC_WRITE and len(given) > 2:
            stride = given[1] + 1
            for at in range(2, len(given) - stride + 1, stride):
                yield given[at], given[0], given[at + 1 : at + stride]


class Servo:
    def __init__(self, joint: Joint) -> None:
        self.memory = bytearray(_MEMORY_BYTES)
        self.dead = self.overheating = self.overloaded = False
        self.deferred = b""
        for register, value in _FACTORY.items():
            self[register] = value
        self[reg.ID], self[reg.HOMING_OFFSET] = joint.id, joint.homing_offset
        self[reg.MIN_POSITION], self[reg.MAX_POSITION] = joint.range_min, joint.range_max

    def __getitem__(self, register: reg.Register) -> int:
        return register.decode(self.memory)

    def __setitem__(self, register: reg.Register, value: int) -> None:
        self.memory[register.address : register.end] = register.encode(value)

    def write(self, address: int, data: bytes) -> None:
        for at, byte in enumerate(data, start=address):
            if at == reg.TORQUE.address and byte == _RECENTRE:
                offset = (self[reg.POSITION] + self[reg.HOMING_OFFSET]) % reg.TICKS - reg.TICKS // 2
                self[reg.HOMING_OFFSET] = max(offset, 1 - reg.TICKS // 2)
            elif at < _MEMORY_BYTES and at not in _READ_ONLY:
                self.memory[at] = byte

    def reply(self, address: int = 0, size: int = 0) -> bytes:
        data = self.memory[address : address + min(size, 253)]
        body = bytes([self[reg.ID], len(data) + 2, self[reg.STATUS], *data])
        return _HEADER + body + bytes([_checksum(body)])


class Chain:
    def __init__(self, servos: list[Servo]) -> None:
        self.servos = servos
        self.to_lose = self.to_corrupt = 0
        """How many of the next replies."""
        self._heard = b""

    def hear(self, data: bytes) -> Iterator[Packet]:
        """The sound packets that `data` completes. A servo ignores any other."""
        self._heard += data
        while (start := self._heard.find(_HEADER)) >= 0:
            heard = self._heard = self._heard[start:]
            if len(heard) > 3 and (heard[2] == 0xFF or heard[3] < 2):
                self._heard = heard[1:]
            elif len(heard) < 4 or len(heard) < (end := heard[3] + 4):
                return
            elif heard[end - 1] == _checksum(heard[2 : end - 1]):
                self._heard = heard[end:]
                yield Packet(heard[2], heard[4], heard[5 : end - 1])
            else:
                self._heard = heard[2:]
        self._heard = self._heard[-1:]

    def hear_silence(self) -> None:
        """Gives up on a packet that broke off."""
        self._heard = b""

    def obey(self, packet: Packet) -> bytes:
        return b"".join(self._spoiled(reply) for reply in self._replies(packet))

    def _replies(self, packet: Packet) -> Iterator[bytes]:
        given, instruction = packet.parameters, packet.instruction
        addressed = self._answering(packet.id)
        for id, address, data in packet.writes():
            for servo in self._answering(id):
                servo.write(address, data)
        if instruction == SYNC_READ and packet.id == BROADCAST:
            for id in given[2:]:
                yield from (servo.reply(*given[:2]) for servo in self._answering(id))
        for servo in addressed:
            if instruction == DEFER:
                servo.deferred = given
            elif instruction == RUN_DEFERRED and servo.deferred:
                servo.write(servo.deferred[0], servo.deferred[1:])
                servo.deferred = b""
            if packet.id != BROADCAST and instruction in (PING, WRITE, DEFER, RUN_DEFERRED):
                yield servo.reply()
            elif packet.id != BROADCAST and instruction == READ and len(given) == 2:
                yield servo.reply(*given)

    def _answering(self, id: int) -> list[Servo]:
        return [s for s in self.servos if not s.dead and id in (s[reg.ID], BROADCAST)]

    def _spoiled(self, reply: bytes) -> bytes:
        if self.to_lose:
            self.to_lose -= 1
            return b""
        if self.to_corrupt:
            self.to_corrupt -= 1
            return reply[:-2] + bytes([reply[-2] ^ 0x55]) + reply[-1:]
        return reply


def _checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF
