"""capd's simulated SO-101, and MuJoCo alone on the same scene."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from benchmarks.products.capd.robot import stepping
from benchmarks.workloads.robot import Step
from capd.capabilities.robot.so101.scenes import Empty

_CONTROL_SECONDS = 0.02


def serve() -> AbstractAsyncContextManager[Step]:
    return stepping("arm")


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
