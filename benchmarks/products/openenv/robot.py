"""OpenEnv's generic client, which checks no types."""

import base64
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from openenv.core.generic_client import GenericEnvClient

from benchmarks import processes
from benchmarks.results import AS_SHIPPED
from benchmarks.workloads.robot import FRAME_SHAPE, STATE, Step


@contextlib.asynccontextmanager
async def serve(with_frames: bool) -> AsyncIterator[Step]:
    async with (
        processes.server(f"{__name__}_server", *["--frames"] * with_frames) as port,
        GenericEnvClient(base_url=f"http://127.0.0.1:{port}") as client,
    ):
        await client.reset()

        async def step(action: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
            seen = (await client.step({"values": action.tolist()})).observation
            pictures = {
                name: np.frombuffer(base64.b64decode(text), np.uint8).reshape(FRAME_SHAPE)
                for name, text in seen["pictures"].items()
            }
            return {STATE: np.array(seen["state"], np.float32), **pictures}

        yield step


SETTINGS = {AS_SHIPPED: serve}
