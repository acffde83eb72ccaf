"""Six servos on a pty, written apart from the emulator, so that the two cannot share a mistake."""

import json
import os
import select
import threading
import time
import tty

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
TORQUE, GOAL, POSITION = 40, 42, 56


class StandIn:
    """A servo with its torque on is at its goal at once. `spoil(reply)` may change each reply."""

    def __init__(self, folder):
        self.port, self.file = folder / "port", folder / "arm.json"
        alike = {"drive_mode": 0, "range_min": 948, "range_max": 3148}
        self.calibration = {
            name: {"id": id, "homing_offset": -100 * id, **alike}
            for id, name in enumerate(JOINTS, 1)
        }
        self.memory = {id: bytearray(128) for id in range(1, 7)}
        for id, memory in self.memory.items():
            for address, value in {3: 777, 9: 948, 11: 3148, 31: 100 * id | 2048, 48: 1000}.items():
                self.set(id, address, value)
            self.set(id, POSITION, 2048)
            memory[62:64] = 120, 30
        self.save()
        self.writes = []
        self.overloaded_writes = set()
        self.jammed = set()
        self.echo = False
        self.spoil = lambda reply: reply
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.port.symlink_to(os.ttyname(self._theirs))
        self._closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def save(self):
        self.file.write_text(json.dumps(self.calibration))

    def get(self, id, address):
        return int.from_bytes(self.memory[id][address : address + 2], "little")

    def set(self, id, address, value):
        self.memory[id][address : address + 2] = value.to_bytes(2, "little")

    def torques(self):
        return [memory[TORQUE] for memory in self.memory.values()]

    def close(self):
        self._closed = True
        self._thread.join()
        os.close(self._ours)
        os.close(self._theirs)

    def _serve(self):
        heard = b""
        while not self._closed:
            if select.select([self._ours], [], [], 0.05)[0]:
                heard += os.read(self._ours, 4096)
            while len(heard) > 3 and len(heard) >= (end := heard[3] + 4):
                packet, heard = heard[:end], heard[end:]
                assert packet[:2] == b"\xff\xff"
                assert sum(packet[2:]) & 0xFF == 0xFF
                replies = map(self.spoil, self._obey(packet[2], packet[4], packet[5:-1]))
                os.write(self._ours, packet * self.echo + b"".join(replies))

    def _obey(self, id, instruction, given):
        if instruction == 0x82:
            for id in given[2:]:
                if id in self.memory:
                    yield _reply(id, 0, self.memory[id][given[0] : given[0] + given[1]])
        elif instruction == 0x83:
            for at in range(2, len(given), given[1] + 1):
                self._write(given[at], given[0], given[at + 1 : at + 1 + given[1]])
        elif instruction == 3 and id in self.overloaded_writes:
            yield _reply(id, 32, b"")
        elif instruction == 3 and id in self.memory:
            self._write(id, given[0], given[1:])
            yield _reply(id, 0, b"")

    def _write(self, id, address, data):
        self.writes.append((time.monotonic(), id, address, int.from_bytes(data, "little")))
        self.memory[id][address : address + len(data)] = data
        if self.memory[id][TORQUE] and id not in self.jammed:
            self.set(id, POSITION, self.get(id, GOAL))


def _reply(id, error, data):
    body = bytes([id, len(data) + 2, error, *data])
    return b"\xff\xff" + body + bytes([~sum(body) & 0xFF])
