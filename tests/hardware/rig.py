"""A running `capd robot emulate`, and what its bus has carried."""

import asyncio
import json
import subprocess
import time

import numpy as np

from capd.capabilities.robot.feetech import calibration
from capd.cli import main
from tests.support import CAPD

TORQUE, GOAL = 40, 42
HOME = np.array([0.0, -0.9, 0.3, 1.45, -1.52, 0.5])
TICK = 2 * np.pi / 4095


def environment(arm, arguments="cameras=[]", rest=""):
    return f"""
import capd
from capd.capabilities.robot import Camera, Robot, Safety

robot = Robot.so101({str(arm.port)!r}, calibration={str(arm.file)!r}, {arguments})
env = capd.Environment("arm", [robot])
{rest}
"""


def robot(*arguments):
    """`capd robot`, in this process."""
    return main(["robot", *map(str, arguments)])


def sway(seconds, start=HOME):
    """A chunk in which the base never rests."""
    chunk = np.tile(start, (round(seconds * 50), 1))
    chunk[:, 0] += 0.8 * np.sin(np.arange(len(chunk)) / 30)
    return chunk


class Rig:
    def __init__(self, folder):
        self.port, self.file, self.log = folder / "port", folder / "arm.json", folder / "bus.jsonl"
        paths = "--link", self.port, "--calibration", self.file, "--log", self.log
        self.process = subprocess.Popen([*CAPD, "robot", "emulate", *paths], stdout=subprocess.PIPE)
        assert self.process.stdout.readline().startswith(b"Emulating")
        self.scales = [calibration.Scale.of(*item) for item in calibration.load(self.file).items()]
        self._lines, self._packets = self.log.open(), []

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=20)
        self._lines.close()

    def fault(self, *arguments):
        assert robot("fault", self.port, *arguments) == 0

    def packets(self, since=0.0):
        while (at := self._lines.tell(), line := self._lines.readline())[1].endswith("\n"):
            self._packets.append(json.loads(line))
        self._lines.seek(at)
        return [packet for packet in self._packets if packet["time"] >= since]

    def writes(self, since=0.0):
        return [(p["time"], *write) for p in self.packets(since) for write in p["writes"]]

    def steered(self, since=0.0):
        """The goals of the sync writes, in radians. A hold goes to each servo alone."""
        packets = [p for p in self.packets(since) if len(p["writes"]) == 6]
        return np.array([self._angles(w[2] for w in p["writes"]) for p in packets]).reshape(-1, 6)

    def joints(self):
        return self._angles(self.packets()[-1]["positions"])

    def torques(self):
        last = {id: value for _, id, address, value in self.writes() if address == TORQUE}
        return [last.get(id, 0) for id in range(1, 7)]

    async def moving(self):
        since = time.monotonic()
        while len(self.steered(since)) < 8:
            assert time.monotonic() < since + 30, "the arm does not move"
            await asyncio.sleep(0.02)

    async def still(self, within=1.5):
        """The bus falls quiet within that much of the arm's own time, and stays so."""
        began = time.monotonic()
        while True:
            since = time.monotonic()
            await asyncio.sleep(0.35)
            if not len(self.steered(since)):
                return
            assert len(self.steered(began)) <= within * 50, "the arm goes on moving"

    def _angles(self, ticks):
        return np.array([scale.angle(t) for scale, t in zip(self.scales, ticks, strict=True)])
