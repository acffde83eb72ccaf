"""An echo bridge. It steps on the serving loop, which spares hud its hop to a simulator thread."""

import asyncio
import functools
import sys
from typing import Any

import numpy as np
import websockets
from hud.environment.robot import RobotBridge
from numpy.typing import NDArray

from benchmarks.workloads.robot import ACTION_SIZE, STATE, frames


class EchoBridge(RobotBridge):
    def __init__(self, with_frames: bool) -> None:
        super().__init__()
        self.contract = {"features": {"action": {"role": "action", "shape": [ACTION_SIZE]}}}
        self._batch = {name: frame[None] for name, frame in frames().items() if with_frames}
        self._running = np.array([False])

    def reset(self, **options: Any) -> str:
        self._batch[STATE] = np.zeros((1, ACTION_SIZE), np.float32)
        return "Echo."

    def step(self, action: NDArray[Any]) -> None:
        self._batch[STATE] = action

    def get_observation(self) -> tuple[dict[str, NDArray[Any]], NDArray[Any]]:
        return self._batch, self._running


async def main(flags: list[str]) -> None:
    if "--no-compression" in flags:  # hud has no setting for it
        websockets.serve = functools.partial(websockets.serve, compression=None)
    bridge = EchoBridge("--frames" in flags)
    await bridge.start()
    control = await bridge.serve_control(port=int(flags[-1]))
    await control.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
