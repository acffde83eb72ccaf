"""capd's simulated SO-101, and MuJoCo alone on the same scene."""

import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

import capd
from benchmarks.products.capd.launching import over_tcp
from benchmarks.products.capd.robot import stepping
from benchmarks.workloads.arm import Play
from benchmarks.workloads.robot import Step
from capd.capabilities.robot.so101.scenes import Empty

_CONTROL_SECONDS = 0.02


def serve() -> AbstractAsyncContextManager[Step]:
    return stepping("arm")


@contextlib.asynccontextmanager
async def with_cameras(sessions: int) -> AsyncIterator[list[Play]]:
    async def arm(daemon: capd.Daemon) -> Play:
        session = await daemon.session()
        await session.start("move")
        robot = session.as_agent()["arm_with_cameras"]

        async def play(actions: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
            return (await (robot.step if actions.ndim == 1 else robot.play)(actions)).observation

        return play

    async with over_tcp("robots.py") as daemon:
        yield [await arm(daemon) for _ in range(sessions)]


def physics() -> Callable[[NDArray[np.float32]], NDArray[Any]]:
    scene = Empty()
    scene.arrange(np.random.default_rng(0))
    model, data = scene.model, scene.data
    mujoco.mj_forward(model, data)
    substeps = round(_CONTROL_SECONDS / model.opt.timestep)

    def simulate(action: NDArray[np.float32]) -> NDArray[Any]:
        data.ctrl[:] = action
        mujoco.mj_step(model, data, substeps)
        return data.qpos

    return simulate
