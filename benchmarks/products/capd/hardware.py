"""capd's SO-101 driver, on its emulator."""

import asyncio
import contextlib
import json
import shutil
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

import capd
from benchmarks import processes
from benchmarks.products.capd.launching import ENVIRONMENTS, over_tcp

_SYNC_READ = 0x82


class _Arm:
    def __init__(self, daemon: capd.Daemon, session: capd.Session, log: TextIO) -> None:
        self._daemon = daemon
        self._session = session
        self._log = log
        self._unfinished = ""
        self._packets: list[dict[str, Any]] = []
        self.stop, self.clear = session.robot.stop, session.robot.clear_stop

    def writes(self, since: float) -> list[float]:
        return [packet["time"] for packet in self._since(since) if packet["writes"]]

    def ticks(self, since: float) -> list[float]:
        reads = (packet for packet in self._since(since) if packet["instruction"] == _SYNC_READ)
        return [packet["time"] for packet in reads if len(packet["parameters"]) == 2 + 6]

    async def sway(self, seconds: float) -> int:
        return await _sway(self._session.as_agent(), seconds)

    async def swaying_client(self) -> asyncio.subprocess.Process:
        arguments = "-m", __name__, self._daemon.url, self._session.agent_token
        return await asyncio.create_subprocess_exec(sys.executable, *arguments)

    async def load(self) -> None:
        async with self._daemon.session() as s:
            for command in ("seq 200000 | sort -r | tail -1", "head -c 1000000 /dev/zero", "true"):
                await s.shell.run(command)

    def _since(self, since: float) -> list[dict[str, Any]]:
        *lines, self._unfinished = (self._unfinished + self._log.read()).split("\n")
        self._packets += map(json.loads, lines)
        return [packet for packet in self._packets if packet["time"] >= since]


@contextlib.asynccontextmanager
async def serve() -> AsyncIterator[_Arm]:
    environment = shutil.copy(ENVIRONMENTS / "hardware.py", Path.cwd())
    command = "capd robot emulate --link port --calibration arm.json --log bus.jsonl"
    async with processes.python("-m", *command.split(), stdout=asyncio.subprocess.PIPE) as emulator:
        await emulator.stdout.readline()
        async with over_tcp(environment) as daemon, daemon.session() as session:
            await session.robot.observe()
            with Path("bus.jsonl").open() as log:
                yield _Arm(daemon, session, log)


async def _sway(session: capd.Session, seconds: float) -> int:
    chunk = np.tile((await session.robot.observe())["joints"], (round(seconds * 50), 1))
    chunk[:, 0] = 0.8 * np.sin(np.arange(len(chunk)) / 20)
    return (await session.robot.play(chunk)).steps


async def _client(url: str, token: str) -> None:
    async with capd.connect(url, token=token) as daemon, daemon.attach() as session:
        await _sway(session, 60)


if __name__ == "__main__":
    asyncio.run(_client(*sys.argv[1:]))
