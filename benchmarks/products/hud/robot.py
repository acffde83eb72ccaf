"""hud's robot client, straight to the bridge's websocket, which spares it the tunnel."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from hud.capabilities.robot import RobotClient
from hud.environment.robot import RobotEndpoint
from numpy.typing import NDArray

from benchmarks import processes
from benchmarks.results import AS_SHIPPED
from benchmarks.workloads.robot import Step


@contextlib.asynccontextmanager
async def serve(with_frames: bool, *flags: str) -> AsyncIterator[Step]:
    flags += ("--frames",) if with_frames else ()
    async with contextlib.AsyncExitStack() as stack:
        port = await stack.enter_async_context(processes.server(f"{__name__}_server", *flags))
        endpoint = RobotEndpoint.remote("127.0.0.1", port)
        await endpoint.start()
        stack.push_async_callback(endpoint.stop)
        episode = await endpoint.reset()
        (capability,) = await endpoint.capabilities()
        robot = await RobotClient.connect(capability, token=episode["token"])
        stack.push_async_callback(robot.close)
        await robot.get_observation()

        async def step(action: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
            await robot.send_action(action)
            return (await robot.get_observation())["data"]

        yield step


SETTINGS = {
    AS_SHIPPED: serve,
    "compression patched off": lambda with_frames: serve(with_frames, "--no-compression"),
}
